package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// BenchmarkTenfold reports, as "x-tenfold", how many times longer ten times the
// work takes.
func BenchmarkTenfold(b *testing.B) {
	server := redistest.Start(b)
	pinned := func(b *testing.B, n int) (*redis.Client, *hotkey.Hook, []string) {
		rdb, keys := server.Client(b), names("item:", n)
		load(b, rdb, keys)
		hk := serving(b, rdb, cacheItems)
		for _, key := range keys {
			require.NoError(b, hk.Pin(key, time.Hour))
		}
		return rdb, hk, keys
	}
	for _, work := range []struct {
		name    string
		prepare func(b *testing.B, n int) func() error
	}{
		{"cached-pipeline", func(b *testing.B, n int) func() error {
			rdb, _, keys := pinned(b, n)
			return func() error { return pipelinedGets(rdb, keys) }
		}},
		{"cached-MGET", func(b *testing.B, n int) func() error {
			rdb, _, keys := pinned(b, n)
			return func() error { return rdb.MGet(ctx, keys...).Err() }
		}},
		{"pipeline-of-writes-and-reads", func(b *testing.B, n int) func() error {
			rdb, _, keys := pinned(b, n)
			return func() error {
				return pipelined(rdb, keys, func(pipe redis.Pipeliner, key string) {
					queueSet(pipe, key)
					queueGet(pipe, key)
				})
			}
		}},
		{"long-key", func(b *testing.B, n int) func() error {
			rdb, _, _ := pinned(b, 0)
			key := strings.Repeat("k", 100*n)
			return func() error { return rdb.Exists(ctx, key).Err() }
		}},
		{"scrape", func(b *testing.B, n int) func() error {
			_, hk, _ := pinned(b, n)
			registry := prometheus.NewRegistry()
			registry.MustRegister(hk.Collector())
			return func() error {
				_, err := registry.Gather()
				return err
			}
		}},
		{"SetRules", func(b *testing.B, n int) func() error {
			_, hk, _ := pinned(b, n)
			return func() error { return hk.SetRules(hundredRules().Rules) }
		}},
	} {
		b.Run(work.name, func(b *testing.B) {
			small, large := work.prepare(b, 400), work.prepare(b, 4000)
			one := repeat(b, "one", 1, func(int) error { return small() })
			ten := repeat(b, "tenfold", 1, func(int) error { return large() })
			warm(1, one, ten)
			compare(b, 5, one, ten)
		})
	}
}

// BenchmarkSetRulesStall reports the longest GET of a key that is turning hot,
// while 1,000 globs are matched against 4,000 hot keys.
func BenchmarkSetRulesStall(b *testing.B) {
	rdb := redistest.Start(b).Client(b)
	hk := hooked(b, rdb, hotkey.Config{Threshold: 10})
	for _, key := range names("item:"+strings.Repeat("k", 40), 4000) {
		require.NoError(b, hk.Pin(key, time.Hour))
	}
	var rules []hotkey.Rule
	for _, prefix := range names("*:other", 1000) {
		rules = append(rules, hotkey.Rule{Match: prefix + ":*"})
	}
	var longest time.Duration
	keys, reads := names("new:", 100_000), 0
	for b.Loop() {
		done := make(chan error, 1)
		go func() { done <- hk.SetRules(rules) }()
		for ; len(done) == 0; reads++ {
			start := time.Now()
			rdb.Get(ctx, keys[reads/4%len(keys)])
			longest = max(longest, time.Since(start))
		}
		require.NoError(b, <-done)
	}
	b.ReportMetric(longest.Seconds()*1000, "longest-GET-ms")
}
