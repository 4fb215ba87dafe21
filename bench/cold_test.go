package bench

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// instantConn answers every GET at once and refuses all else, so that the cost
// of the hook is not lost in the noise of a round trip.
type instantConn struct {
	net.Conn
	reply []byte
}

var (
	valueReply = fmt.Appendf(nil, "$%d\r\n%s\r\n", len(value), value)
	getPrefix  = []byte("*2\r\n$3\r\nget\r\n")
)

func (c *instantConn) Write(p []byte) (int, error) {
	if c.reply = valueReply; !bytes.HasPrefix(p, getPrefix) {
		c.reply = []byte("-ERR unknown command\r\n")
	}
	return len(p), nil
}

func (c *instantConn) Read(p []byte) (int, error)     { return copy(p, c.reply), nil }
func (*instantConn) SetDeadline(time.Time) error      { return nil }
func (*instantConn) SetReadDeadline(time.Time) error  { return nil }
func (*instantConn) SetWriteDeadline(time.Time) error { return nil }

func instantClient(b *testing.B) *redis.Client {
	return redistest.Closing(b, redis.NewClient(&redis.Options{
		Protocol: 2, DisableIdentity: true,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return &instantConn{Conn: conn}, nil
		},
	}))
}

// serving has the hook find its chain, as it does once any key is frequent.
func serving(b *testing.B, rdb redis.UniversalClient, cfg hotkey.Config) *hotkey.Hook {
	hk := hooked(b, rdb, cfg)
	_, _ = hk.Get(ctx, "probe")
	return hk
}

// BenchmarkColdCost reports what the hook adds to a GET of a key that is not hot.
func BenchmarkColdCost(b *testing.B) {
	const n = 2_000
	keys := names("item:", 1<<20)
	for name, cfg := range map[string]hotkey.Config{"no-rules": {}, "100-rules": hundredRules()} {
		b.Run(name, func(b *testing.B) {
			rdb, plain := instantClient(b), instantClient(b)
			serving(b, rdb, cfg)
			ours := repeat(b, "heatsink", 1, func(i int) error { return rdb.Get(ctx, keys[i%len(keys)]).Err() })
			theirs := repeat(b, "plain", 1, func(i int) error { return plain.Get(ctx, keys[i%len(keys)]).Err() })
			times := compare(b, n, ours, theirs)
			b.ReportMetric(times[0]-times[1], "added-ns/op")
			b.ReportMetric(allocations(n, ours)-allocations(n, theirs), "added-allocs/op")
		})
	}
}

// BenchmarkColdHookAlone calls the hook with nothing behind it.
func BenchmarkColdHookAlone(b *testing.B) {
	process := hooked(b, instantClient(b), cacheItems).ProcessHook(func(context.Context, redis.Cmder) error { return nil })
	keys := make([]any, 1<<22)
	for i, key := range names("item:", len(keys)) {
		keys[i] = key
	}
	cmd := redis.NewStringCmd(ctx, "get", "")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		cmd.Args()[1] = keys[i%len(keys)]
		_ = process(ctx, cmd)
	}
}

// BenchmarkCold runs commands on keys that are not hot against real servers.
func BenchmarkCold(b *testing.B) {
	keys := names("item:", 200_000)
	server, cluster := redistest.Start(b), redistest.StartCluster(b, 3, 0)
	for _, admin := range []redis.Cmdable{server.Client(b), cluster.Client(b)} {
		load(b, admin, keys)
	}
	span := func(i, n int) []string { return keys[i*n%len(keys):][:n] }
	type op func(rdb redis.UniversalClient, i int) error
	get := func(rdb redis.UniversalClient, i int) error { return rdb.Get(ctx, keys[i%len(keys)]).Err() }
	pipeline := func(n int) op {
		return func(rdb redis.UniversalClient, i int) error { return pipelinedGets(rdb, span(i, n)) }
	}
	single := func(b *testing.B) redis.UniversalClient { return server.Client(b) }
	clustered := func(b *testing.B) redis.UniversalClient { return cluster.Client(b) }
	ring := func(b *testing.B) redis.UniversalClient { return ringOn(b, server) }

	for _, work := range []struct {
		name   string
		n      int
		client func(*testing.B) redis.UniversalClient
		op     op
	}{
		{"GET", 100, single, get},
		{"SET", 100, single, func(rdb redis.UniversalClient, i int) error { return rdb.Set(ctx, keys[i%len(keys)], value, 0).Err() }},
		{"Do", 100, single, func(rdb redis.UniversalClient, i int) error { return rdb.Do(ctx, "GET", keys[i%len(keys)]).Err() }},
		{"MGET-10", 100, single, func(rdb redis.UniversalClient, i int) error { return rdb.MGet(ctx, span(i, 10)...).Err() }},
		{"pipeline-10", 50, single, pipeline(10)},
		{"pipeline-1000", 2, single, pipeline(1000)},
		{"cluster-GET", 100, clustered, get},
		{"cluster-pipeline-1000", 2, clustered, pipeline(1000)},
		{"ring-GET", 100, ring, get},
	} {
		b.Run(work.name, func(b *testing.B) {
			rdb, plain := work.client(b), work.client(b)
			serving(b, rdb, cacheItems)
			// Apart in the key space, so that neither warms the server's memory for the other.
			compare(b, work.n,
				repeat(b, "heatsink", 1, func(i int) error { return work.op(rdb, i) }),
				repeat(b, "plain", 1, func(i int) error { return work.op(plain, i+77_777) }))
		})
	}
}

func load(b *testing.B, admin redis.Cmdable, keys []string) {
	for batch := range slices.Chunk(keys, 1000) {
		pipe := admin.Pipeline()
		for _, key := range batch {
			pipe.Set(ctx, key, value, 0)
		}
		_, err := pipe.Exec(ctx)
		require.NoError(b, err)
	}
}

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
