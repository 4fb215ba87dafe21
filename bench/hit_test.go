package bench

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// floorHook answers with a private copy and does nothing else. No hook can be faster.
type floorHook struct{}

func (floorHook) DialHook(redis.DialHook) redis.DialHook                                  { return nil }
func (floorHook) ProcessPipelineHook(redis.ProcessPipelineHook) redis.ProcessPipelineHook { return nil }

func (floorHook) ProcessHook(redis.ProcessHook) redis.ProcessHook {
	return func(_ context.Context, cmd redis.Cmder) error {
		cmd.(*redis.StringCmd).SetVal(strings.Clone(value))
		return nil
	}
}

// BenchmarkHit reads one cached 256-byte value.
func BenchmarkHit(b *testing.B) {
	const key, n = "item:42", 100_000
	server := redistest.Start(b)
	rdb, builtIn, peer := server.Client(b), withBuiltInCache(b, server), newRueidis(b, server)
	floor := server.Client(b)
	floor.AddHook(floorHook{})
	hk := hooked(b, rdb, cacheItems)
	require.NoError(b, rdb.Set(ctx, key, value, 0).Err())

	for _, cores := range []int{1, runtime.GOMAXPROCS(0)} {
		b.Run(fmt.Sprintf("rdb.Get/goroutines=%d", cores), func(b *testing.B) {
			ours := repeat(b, "heatsink", cores, func(int) error { return rdb.Get(ctx, key).Err() })
			theirs := repeat(b, "builtin", cores, func(int) error { return builtIn.Get(ctx, key).Err() })
			warm(1000, theirs, ours)
			compare(b, n, ours, theirs, repeat(b, "floor", cores, func(int) error { return floor.Get(ctx, key).Err() }))
		})
		b.Run(fmt.Sprintf("hk.Get/goroutines=%d", cores), func(b *testing.B) {
			ours := repeat(b, "heatsink", cores, func(int) error {
				_, err := hk.Get(ctx, key)
				return err
			})
			theirs := repeat(b, "rueidis", cores, func(int) error {
				_, err := peer.DoCache(ctx, peer.B().Get().Key(key).Cache(), time.Minute).ToString()
				return err
			})
			warm(1000, theirs, ours)
			compare(b, n, ours, theirs)
			b.ReportMetric(allocations(n, ours), "allocs/op")
		})
	}
}

func names(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = prefix + strconv.Itoa(i)
	}
	return all
}

// hundredRules ends with the one that matches.
func hundredRules() hotkey.Config {
	var cfg hotkey.Config
	for _, prefix := range names("*:other", 99) {
		cfg.Rules = append(cfg.Rules, hotkey.Rule{Match: prefix + ":*", MaxStale: time.Second})
	}
	cfg.Rules = append(cfg.Rules, cacheItems.Rules...)
	return cfg
}

// BenchmarkHitShapes holds other cached reads against go-redis's built-in cache.
func BenchmarkHitShapes(b *testing.B) {
	server := redistest.Start(b)
	admin := server.Client(b)
	items, longKey := names("item:", 4096), "item:"+strings.Repeat("k", 195)
	for i, key := range append(items, longKey) {
		require.NoError(b, admin.Set(ctx, key, value, 0).Err())
		if i < 100 {
			require.NoError(b, admin.HSet(ctx, "item:hash", key, value[:32]).Err())
			require.NoError(b, admin.ZAdd(ctx, "item:zset", redis.Z{Score: float64(i), Member: key}).Err())
		}
	}
	for _, size := range []int{16, 16 << 10, 1 << 20} {
		require.NoError(b, admin.Set(ctx, fmt.Sprint("item:size", size), strings.Repeat("v", size), 0).Err())
	}
	type read func(rdb *redis.Client, i int) error
	get := func(key string) read { return func(rdb *redis.Client, _ int) error { return rdb.Get(ctx, key).Err() } }

	for _, shape := range []struct {
		name string
		n    int
		cfg  hotkey.Config
		hot  []string
		read read
	}{
		{"16B", 50_000, cacheItems, nil, get("item:size16")},
		{"16KiB", 5_000, cacheItems, nil, get("item:size16384")},
		{"1MiB", 100, cacheItems, nil, get("item:size1048576")},
		{"200B-key", 50_000, cacheItems, nil, get(longKey)},
		{"100-rules", 50_000, hundredRules(), nil, get(items[0])},
		{"4096-keys", 50_000, cacheItems, items, func(rdb *redis.Client, i int) error { return rdb.Get(ctx, items[i%len(items)]).Err() }},
		{"Do", 50_000, cacheItems, nil, func(rdb *redis.Client, _ int) error { return rdb.Do(ctx, "GET", items[0]).Err() }},
		{"HGET", 50_000, cacheItems, nil, func(rdb *redis.Client, i int) error { return rdb.HGet(ctx, "item:hash", items[i%50]).Err() }},
		{"HGETALL-100", 2_000, cacheItems, nil, func(rdb *redis.Client, _ int) error { return rdb.HGetAll(ctx, "item:hash").Err() }},
		{"ZRANGE-100", 2_000, cacheItems, nil, func(rdb *redis.Client, _ int) error { return rdb.ZRangeWithScores(ctx, "item:zset", 0, 99).Err() }},
		{"MGET-10", 10_000, cacheItems, nil, func(rdb *redis.Client, _ int) error { return rdb.MGet(ctx, items[:10]...).Err() }},
		{"pipeline-10", 1_000, cacheItems, nil, func(rdb *redis.Client, _ int) error { return pipelinedGets(rdb, items[:10]) }},
		{"pipeline-1000", 20, cacheItems, items[:1000], func(rdb *redis.Client, _ int) error { return pipelinedGets(rdb, items[:1000]) }},
	} {
		b.Run(shape.name, func(b *testing.B) {
			rdb, builtIn := server.Client(b), withBuiltInCache(b, server)
			hk := hooked(b, rdb, shape.cfg)
			for _, key := range shape.hot {
				require.NoError(b, hk.Pin(key, time.Hour))
			}
			ours := repeat(b, "heatsink", 1, func(i int) error { return shape.read(rdb, i) })
			theirs := repeat(b, "builtin", 1, func(i int) error { return shape.read(builtIn, i) })
			warm(shape.n/10, theirs, ours)
			compare(b, shape.n, ours, theirs)
		})
	}
}

// BenchmarkHitSharded holds both kinds of sharded client against a cluster
// client with the built-in cache.
func BenchmarkHitSharded(b *testing.B) {
	cluster := redistest.StartCluster(b, 3, 0)
	builtIn := redistest.Closing(b, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: cluster.Addrs(), ClientSideCacheConfig: &redis.ClientSideCacheConfig{MaxEntries: 100_000},
	}))
	for name, rdb := range map[string]redis.UniversalClient{"cluster": cluster.Client(b), "ring": ringOn(b, redistest.Start(b))} {
		b.Run(name, func(b *testing.B) {
			hooked(b, rdb, cacheItems)
			require.NoError(b, builtIn.Set(ctx, "item:42", value, 0).Err())
			require.NoError(b, rdb.Set(ctx, "item:42", value, 0).Err())
			ours := repeat(b, "heatsink", 1, func(int) error { return rdb.Get(ctx, "item:42").Err() })
			theirs := repeat(b, "builtin", 1, func(int) error { return builtIn.Get(ctx, "item:42").Err() })
			warm(1000, theirs, ours)
			compare(b, 50_000, ours, theirs)
		})
	}
}

func ringOn(b *testing.B, server *redistest.Server) *redis.Ring {
	return redistest.Closing(b, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr, "b": server.Addr}}))
}
