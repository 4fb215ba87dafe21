package cacheaside

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func filterStopsAbsentIDs(t *testing.T, s site) {
	const errorRate = 0.01
	present, absent := newKeys(2000), newKeys(100_000)
	db := tableOf("row", present...)
	c := open(t, s.client(t), Config[string]{LoadMany: db.loadMany, Filter: &Filter{Key: newKey(), Count: len(present), ErrorRate: errorRate}})
	require.NoError(t, c.BuildFilter(t.Context(), sequence(present)))
	values, err := c.GetMany(t.Context(), absent)
	require.NoError(t, err)
	require.Empty(t, values)
	t.Logf("%d of %d absent ids reached the loader", db.loads.Load(), len(absent))
	require.LessOrEqual(t, float64(db.loads.Load()), 2*errorRate*float64(len(absent)))

	values, err = c.GetMany(t.Context(), present)
	require.NoError(t, err)
	require.Len(t, values, len(present))
}

func TestFilterNeverRejectsAnAddedKey(t *testing.T) {
	t.Parallel()
	ctx, rdb, db := t.Context(), site{standalone(t).addrs, hooks["MaxStale"]}.client(t), &table{}
	withCount := func(count int) *Cache[string] {
		return open(t, rdb, Config[string]{Load: db.load, Filter: &Filter{Key: "filter", Count: count, ErrorRate: 1e-6}})
	}
	c, resized := withCount(1000), withCount(5000)
	unannounced := func() string {
		key := newKey()
		db.rows.Store(key, "row")
		return key
	}
	requireOpen := func() { t.Helper(); requireGet(t, c, unannounced(), "row") }
	requireInForce := func() { t.Helper(); require.ErrorIs(t, errorOf(t, c, unannounced()), ErrNotFound) }
	during := func(do func()) func(func(string, error) bool) {
		return func(func(string, error) bool) { do() }
	}

	requireOpen()
	inserted := unannounced()
	require.NoError(t, c.BuildFilter(ctx, during(func() {
		requireOpen()
		require.NoError(t, c.Invalidate(ctx, inserted))
	})))
	requireInForce()
	requireGet(t, c, inserted, "row")

	t.Log("each kind of write adds its key, also from a process with another size")
	keys := []string{unannounced(), unannounced(), unannounced()}
	require.NoError(t, resized.Invalidate(ctx, keys[0]))
	require.NoError(t, c.WriteAround(ctx, keys[1], func(context.Context) error { return nil }))
	require.NoError(t, c.WriteThrough(ctx, keys[2], func(context.Context) (string, error) { return "row", nil }))
	require.NoError(t, c.BuildFilter(ctx, during(requireInForce)))
	require.NoError(t, rdb.Del(ctx, keys...).Err())
	for _, key := range keys {
		requireGet(t, c, key, "row")
	}

	t.Log("an evicted filter is not brought back by a write, nor by a build that it interrupted")
	require.ErrorContains(t, c.BuildFilter(ctx, during(func() { rdb.Del(ctx, "filter") })), "evicted")
	require.NoError(t, c.Invalidate(ctx, newKey()))
	require.Zero(t, rdb.Exists(ctx, "filter").Val())
	requireOpen()

	t.Log("nor does a build complete a bitmap that it did not fill")
	boom := errors.New("boom")
	failing := func(yield func(string, error) bool) { yield("", boom) }
	require.ErrorContains(t, c.BuildFilter(ctx, during(func() {
		rdb.Del(ctx, "filter")
		require.ErrorIs(t, c.BuildFilter(ctx, failing), boom)
	})), "evicted")
	requireOpen()

	t.Log("builds may overlap, and one of another size starts afresh")
	require.NoError(t, c.BuildFilter(ctx, during(func() { require.NoError(t, c.BuildFilter(ctx, sequence(nil))) })))
	requireInForce()
	require.NoError(t, resized.BuildFilter(ctx, during(requireOpen)))
	requireInForce()
}

func TestAFilterThatMayHaveLostWritesRejectsNothing(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), tableOf("row", "added")
	cfg := Config[string]{Load: db.load, Filter: &Filter{Key: "filter", Count: 100}}
	lose := func(t *testing.T, before *redistest.Server, cut func(), takeOver func() *redistest.Server) {
		c := open(t, before.Client(t), cfg)
		require.NoError(t, c.BuildFilter(ctx, sequence(nil)))
		require.ErrorIs(t, errorOf(t, c, "added"), ErrNotFound)
		cut()
		require.NoError(t, c.Invalidate(ctx, "added"))

		rdb := takeOver().Client(t)
		require.Equal(t, "hs1B1", rdb.GetRange(ctx, "filter", 0, 4).Val())
		c = open(t, rdb, cfg)
		requireGet(t, c, "added", "row")
		require.NoError(t, c.BuildFilter(ctx, sequence([]string{"added"})))
		require.ErrorIs(t, errorOf(t, c, "never"), ErrNotFound)
		require.EqualValues(t, 1, c.stats.filterChecks[filterRejected].Load())
	}
	t.Run("restart from a snapshot", func(t *testing.T) {
		server := redistest.Start(t)
		lose(t, server, func() { require.NoError(t, server.Client(t).Save(ctx).Err()) },
			func() *redistest.Server { server.Restart(t); return server })
	})
	t.Run("failover", func(t *testing.T) {
		pair := redistest.StartSentinel(t)
		pair.Sentinel.Kill()
		replica := pair.Replica.Client(t)
		lose(t, pair.Primary, func() {
			redistest.Await(t, "the replica has the filter", func() bool { return replica.GetRange(ctx, "filter", 0, 4).Val() == "hs1B1" })
			require.NoError(t, replica.Do(ctx, "replicaof", "no", "one").Err())
		}, func() *redistest.Server { return pair.Replica })
	})
}

func TestFilterAcrossASlotMove(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), &table{}
	cluster := redistest.StartCluster(t, 2, 0, "--cluster-node-timeout", "60000")
	home, away := cluster.Primaries[0], cluster.Primaries[1]
	if cluster.Owner(t, "filter") != home {
		home, away = away, home
	}
	c := open(t, cluster.Client(t), Config[string]{LoadMany: db.loadMany, Filter: &Filter{Key: "filter", Count: 10_000, ErrorRate: 1e-6}})
	var all []string
	// 500 keys take several scripts in a pipeline, and one key a lone command.
	insert := func() {
		for _, keys := range [][]string{newKeys(500), newKeys(1)} {
			for _, key := range keys {
				db.rows.Store(key, "row")
			}
			require.NoError(t, c.Invalidate(ctx, keys...))
			all = append(all, keys...)
		}
	}
	admin := cluster.Client(t)
	check := func(inForce bool) {
		t.Helper()
		for _, key := range all {
			require.NoError(t, admin.Del(ctx, key).Err())
		}
		values, err := c.GetMany(ctx, all)
		require.NoError(t, err)
		require.Len(t, values, len(all))
		before := db.loads.Load()
		require.ErrorIs(t, errorOf(t, c, newKey()), ErrNotFound)
		require.Equal(t, inForce, db.loads.Load() == before)
	}
	require.NoError(t, c.BuildFilter(ctx, sequence(nil)))
	insert()
	check(true)

	t.Log("the filter has moved and its slot has not, so commands follow ASK")
	source, target := home.Client(t), away.Client(t)
	slot := source.ClusterKeySlot(ctx, "filter").Val()
	require.NoError(t, target.Do(ctx, "cluster", "setslot", slot, "importing", source.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, source.Do(ctx, "cluster", "setslot", slot, "migrating", target.ClusterMyID(ctx).Val()).Err())
	require.NoError(t, source.Do(ctx, "migrate", "127.0.0.1", away.Port, "filter", 0, patient.Milliseconds()).Err())
	insert()
	check(false)
	cluster.MoveSlot(t, "filter", away)
	insert()
	check(false)

	t.Log("back on its first server it is in force, with what was added elsewhere")
	cluster.MoveSlot(t, "filter", home)
	check(true)

	t.Log("a move fails the build that it interrupts")
	require.ErrorContains(t, c.BuildFilter(ctx, func(func(string, error) bool) { cluster.MoveSlot(t, "filter", away) }), "moved")
	check(false)
	require.NoError(t, c.BuildFilter(ctx, sequence(all)))
	check(true)
}

func TestFilterLeavesOtherDataAlone(t *testing.T) {
	t.Parallel()
	ctx, rdb := t.Context(), standalone(t).plain(t)
	cfg := Config[string]{TTL: time.Hour, Load: tableOf("row", "a").load, Filter: &Filter{Key: "filter", Count: 10}}
	c := open(t, rdb, cfg)
	require.NoError(t, rdb.Set(ctx, "filter", "precious", 0).Err())
	require.ErrorContains(t, c.BuildFilter(ctx, sequence(nil)), "something other than a filter")
	require.ErrorContains(t, errorOf(t, c, "filter"), "Filter.Key")
	require.ErrorContains(t, c.Invalidate(ctx, "filter"), "Filter.Key")
	require.NoError(t, c.Invalidate(ctx, "a"))
	requireGet(t, c, "a", "row")
	require.Equal(t, "precious", rdb.Get(ctx, "filter").Val())

	ring := redis.NewRing(&redis.RingOptions{})
	_, err := New(ring, cfg)
	require.ErrorContains(t, err, "Ring")
	require.NoError(t, ring.Close())
	require.ErrorContains(t, open(t, rdb, Config[string]{Load: cfg.Load}).BuildFilter(ctx, sequence(nil)), "Config.Filter")
}

func TestNotFoundIsRememberedBriefly(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	for notFoundTTL, wantLoads := range map[time.Duration]int64{0: 1, 10 * time.Minute: 1, -1: 2} {
		key, db := newKey(), &table{}
		c := open(t, rdb, Config[string]{NotFoundTTL: notFoundTTL, Load: db.load})
		require.Equal(t, ErrNotFound, errorOf(t, c, key))
		require.Equal(t, ErrNotFound, errorOf(t, c, key))
		require.Equal(t, wantLoads, db.loads.Load())
		if left := rdb.PTTL(t.Context(), key).Val(); notFoundTTL >= 0 {
			require.Greater(t, left, notFoundTTL/2)
			require.LessOrEqual(t, left, max(notFoundTTL, 30*time.Second))
		}
		db.rows.Store(key, "row")
		require.NoError(t, c.Invalidate(t.Context(), key))
		requireGet(t, c, key, "row")
	}
}
