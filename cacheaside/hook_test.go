package cacheaside

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
	"github.com/heatsink/heatsink/internal/topology"
)

// spent returns a client on which the keys are hot and have used up a Limit for good.
func spent(t *testing.T, s site, maxStale time.Duration, keys ...string) redis.UniversalClient {
	rdb := s.plain(t)
	hk := addHook(t, rdb, hotkey.Rule{Match: "*", MaxStale: maxStale, Limit: 1e-6})
	for _, key := range keys {
		require.NoError(t, hk.Pin(key, time.Hour))
		redistest.Await(t, "the limit is used up", func() bool { return errors.Is(rdb.PTTL(t.Context(), key).Err(), hotkey.ErrLimited) })
	}
	return rdb
}

func TestReadersOfAnUncachedItemDoNotKeepItDown(t *testing.T) {
	t.Parallel()
	s, key := standalone(t), newKey()
	rdb, db := s.plain(t), tableOf("old", key)
	require.NoError(t, addHook(t, rdb, hotkey.Rule{Match: "item:*", MaxStale: time.Second, Limit: 100}).Pin(key, time.Hour))
	c := open(t, rdb, Config[string]{Load: db.load})
	for _, want := range []string{"old", "new"} {
		var readers sync.WaitGroup
		for range 50 {
			readers.Go(func() {
				for range 20 {
					if got, err := c.Get(t.Context(), key); !assert.NoError(t, err) || !assert.Equal(t, want, got) {
						return
					}
				}
			})
		}
		readers.Wait()
		db.rows.Store(key, "new")
		require.NoError(t, c.Invalidate(t.Context(), key))
	}
	assert.EqualValues(t, 2, db.loads.Load())
}

func TestALimitRefusesNoCommandOfACache(t *testing.T) {
	t.Parallel()
	for name, addrs := range map[string][]string{"standalone": standalone(t).addrs, "cluster": redistest.StartCluster(t, 2, 0).Addrs()} {
		for _, maxStale := range []time.Duration{0, time.Second} {
			t.Run(name+"/"+maxStale.String(), func(t *testing.T) {
				ctx, s, keys, filter := t.Context(), site{addrs: addrs}, newKeys(2), newKey()
				rdb, outside, db := spent(t, s, maxStale, keys[0], keys[1], filter), s.plain(t), tableOf("old", keys...)
				stored := func(n int64) func() bool {
					return func() bool { return outside.Exists(ctx, keys[0]).Val()+outside.Exists(ctx, keys[1]).Val() == n }
				}
				c := open(t, rdb, Config[string]{LoadMany: db.loadMany, Filter: &Filter{Key: filter, Count: 100}})
				require.NoError(t, c.BuildFilter(ctx, sequence(keys)))
				requireGet(t, c, keys[0], "old")
				values, err := c.GetMany(ctx, keys)
				require.NoError(t, err)
				require.Len(t, values, 2)
				require.True(t, stored(2)())

				require.NoError(t, c.WriteThrough(ctx, keys[0], func(context.Context) (string, error) { return "new", nil }))
				requireGet(t, c, keys[0], "new")
				require.NoError(t, c.Invalidate(ctx, keys...))
				require.True(t, stored(0)())
				require.NoError(t, c.Warm(ctx, keys))

				twice := open(t, rdb, Config[string]{Load: db.load, SecondDelete: time.Millisecond, Filter: c.cfg.Filter})
				require.NoError(t, twice.Invalidate(ctx, keys...))
				require.NoError(t, twice.Close())

				due := open(t, rdb, Config[string]{Load: db.load, TTL: time.Millisecond, StaleFor: time.Hour})
				redistest.Await(t, "a refresh has begun", func() bool {
					requireGet(t, due, keys[0], "old")
					return due.stats.refreshes.Load() > 0
				})
				require.NoError(t, due.Close())

				<-c.breakers.Probe(keys[0])
				assert.Zero(t, c.breakers.OpenCount())
				assert.Zero(t, c.stats.redisErrors.Load()+twice.stats.redisErrors.Load()+due.stats.redisErrors.Load())
			})
		}
	}
}

func TestALeaseIsRenewedAndReleasedUnderALimit(t *testing.T) {
	t.Parallel()
	s, key, loads := standalone(t), newKey(), make(gate)
	outside := s.plain(t)
	c := open(t, spent(t, s, 0, key), Config[string]{Load: loads.load, Lease: 2 * time.Second})
	result := goGet(t.Context(), c, key)
	load := loads.next(t)
	first := outside.Get(t.Context(), key).Val()
	redistest.Await(t, "the hold has changed", func() bool { return outside.Get(t.Context(), key).Val() != first })
	load <- answer{err: assert.AnError}.result
	require.ErrorIs(t, receive(t, result).err, assert.AnError)
	assert.Zero(t, c.stats.redisErrors.Load())
}

func TestTheUsersCallbacksStayUnderTheLimit(t *testing.T) {
	t.Parallel()
	rdb := spent(t, standalone(t), 0, "counter")
	incr := func(ctx context.Context) (string, error) {
		assert.ErrorIs(t, rdb.Incr(ctx, "counter").Err(), hotkey.ErrLimited)
		return "row", ctx.Err()
	}
	c := open(t, rdb, Config[string]{Load: func(ctx context.Context, _ string) (string, error) { return incr(ctx) }})
	requireGet(t, c, "a", "row")
	_, err := c.GetMany(t.Context(), []string{"b", "c"})
	require.NoError(t, err)
	require.NoError(t, c.WriteThrough(t.Context(), "a", incr))
}

func TestAnExemptReadAllocatesNoMoreThanTheClients(t *testing.T) {
	ctx, rdb, key := t.Context(), standalone(t).plain(t), newKey()
	rdb.AddHook(tap(func(redis.Cmder, func() error) error { return nil }))
	c := open(t, rdb, Config[string]{Load: tableOf("row").load})
	assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { _, _ = c.read(ctx, key) }), testing.AllocsPerRun(1000, func() { rdb.Get(ctx, key) }))
}

// ownWritesShowAtOnce keeps other readers on the key, so that it stays in memory
// and its commands have company.
func ownWritesShowAtOnce(t *testing.T, s site) {
	ctx, key := t.Context(), newKey()
	var row atomic.Int64
	load := func(context.Context, string) (string, error) { return strconv.FormatInt(row.Load(), 10), nil }
	c := open(t, s.client(t), Config[string]{Load: load})
	reading, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for range 4 {
		readers.Go(func() {
			for ; reading.Err() == nil; <-time.After(time.Millisecond) {
				assert.NoError(t, errorOf(t, c, key))
			}
		})
	}
	redistest.Await(t, "the key is hot", func() bool { return c.stats.requests[hit].Events() > 100 })
	for i := range 20 {
		want := strconv.FormatInt(row.Add(1), 10)
		if i%2 == 0 {
			require.NoError(t, c.Invalidate(ctx, key))
		} else {
			require.NoError(t, c.WriteThrough(ctx, key, func(context.Context) (string, error) { return want, nil }))
		}
		for range 3 {
			requireGet(t, c, key, want)
		}
	}
}

func TestOwnWritesShowAtOnceUnderLagOwnWrites(t *testing.T) {
	t.Parallel()
	noTracking := []string{"--user", "default", "on", "nopass", "~*", "&*", "+@all", "-client"}
	for name, addrs := range map[string][]string{
		"standalone": {redistest.Start(t, noTracking...).Addr},
		"cluster":    redistest.StartCluster(t, 2, 0, noTracking...).Addrs(),
	} {
		t.Run(name, func(t *testing.T) {
			ctx, rdb, keys := t.Context(), site{addrs: addrs}.plain(t), newKeys(2)
			outside := site{addrs: addrs}.plain(t)
			require.NoError(t, outside.Exists(ctx, keys[0]).Err())
			hk := addHook(t, rdb, hotkey.Rule{Match: "*", MaxStale: time.Hour, LagOwnWrites: true})
			key, db := keys[0], tableOf("first", keys...)
			require.NoError(t, hk.Pin(key, time.Hour))
			c := open(t, rdb, Config[string]{Load: db.load})
			var node redis.Cmdable = outside
			if shard, _ := topology.NodeOf(ctx, outside, key); shard != nil {
				node = shard
			}
			gets := func() int {
				n, err := redistest.Calls(ctx, node, "get")
				require.NoError(t, err)
				return n
			}
			staysUntilCached := func(want string) {
				redistest.Await(t, "memory has the value", func() bool {
					before := gets()
					requireGet(t, c, key, want)
					return gets() == before
				})
			}
			staysUntilCached("first")
			db.rows.Store(key, "alone")
			require.NoError(t, c.Invalidate(ctx, key))
			staysUntilCached("alone")
			db.rows.Store(key, "piped")
			require.NoError(t, c.Invalidate(ctx, keys...))
			staysUntilCached("piped")
			require.NoError(t, c.WriteThrough(ctx, key, func(context.Context) (string, error) { return "through", nil }))
			staysUntilCached("through")
		})
	}
}
