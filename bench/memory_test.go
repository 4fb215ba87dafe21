package bench

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// liveHeap collects until nothing more goes, since closed clients take finalizers to free.
func liveHeap() float64 {
	var stats runtime.MemStats
	for last := uint64(math.MaxUint64); ; last = stats.HeapAlloc {
		for range 3 {
			runtime.GC()
			time.Sleep(20 * time.Millisecond)
		}
		if runtime.ReadMemStats(&stats); stats.HeapAlloc+50<<10 > last {
			return float64(stats.HeapAlloc) / (1 << 20)
		}
	}
}

// BenchmarkMemory reports the hook's heap after ten million cold 64-byte keys,
// among which 4,096 are hot.
func BenchmarkMemory(b *testing.B) {
	const hotKeys, coldKeys = 4096, 10_000_000
	for b.Loop() {
		rdb := instantClient(b)
		require.NoError(b, rdb.Get(ctx, "connect").Err())
		before := liveHeap()
		// The threshold is what one goroutine can reach on so many keys.
		hk := serving(b, rdb, hotkey.Config{Threshold: 25})
		for i := range coldKeys {
			rdb.Get(ctx, fmt.Sprintf("cold:%059d", i))
			if i%2 == 0 {
				rdb.Get(ctx, fmt.Sprintf("hot:%060d", i/2%hotKeys))
			}
		}
		require.Len(b, hk.Hot(), hotKeys)
		for _, k := range hk.Hot() { // or they would cool during the measurement
			require.NoError(b, hk.Pin(k.Name, time.Hour))
		}
		grown := liveHeap() - before
		require.Positive(b, grown, "an earlier benchmark's memory was still live")
		b.ReportMetric(grown, "MiB")
	}
}

// BenchmarkMemoryWithCache reports the heap for 4,096 cached 64-byte keys, less
// what their entries are charged to CacheBytes.
func BenchmarkMemoryWithCache(b *testing.B) {
	const hotKeys = 4096
	server := redistest.Start(b)
	for b.Loop() {
		rdb := server.Client(b)
		require.ErrorIs(b, pipelinedGets(rdb, []string{"connect"}), redis.Nil)
		before := liveHeap()
		hk := serving(b, rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: time.Hour}}})
		for i := range 2 * hotKeys {
			key := fmt.Sprintf("hot:%060d", i%hotKeys)
			require.NoError(b, hk.Pin(key, time.Hour))
			rdb.Get(ctx, key)
		}
		heap, registry := liveHeap()-before, prometheus.NewRegistry()
		registry.MustRegister(hk.Collector())
		families, err := registry.Gather()
		require.NoError(b, err)
		for _, family := range families {
			if family.GetName() == "hotkey_local_bytes" {
				b.ReportMetric(heap-family.GetMetric()[0].GetGauge().GetValue()/(1<<20), "MiB")
			}
		}
		require.NoError(b, hk.Close())
	}
}
