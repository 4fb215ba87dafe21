package cacheaside

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cacheaside/internal/lease"
	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// plantDue stores "old" as a value whose time for a refresh is long past.
func plantDue(t *testing.T, admin redis.UniversalClient, key string, ttl time.Duration) {
	require.NoError(t, admin.Set(t.Context(), key, lease.ValueEntry(`"old"`, 1), ttl).Err())
}

func staleValueWhileOneReloads(t *testing.T, s site) {
	key, loader := newKey(), make(gate)
	plantDue(t, s.plain(t), key, time.Hour)
	var caches []*Cache[string]
	for range 4 {
		caches = append(caches, open(t, s.client(t), Config[string]{StaleFor: time.Hour, Load: loader.load}))
	}
	readAll := func() {
		for i := range 100 {
			requireGet(t, caches[i%len(caches)], key, "old")
		}
	}
	readAll()
	load := loader.next(t)
	readAll()
	load.give("new")
	var refreshes int64
	for _, c := range caches {
		redistest.Await(t, "the new value shows", func() bool {
			value, _ := c.Get(hotkey.Fresh(t.Context()), key)
			return value == "new"
		})
		c.work.Wait()
		refreshes += c.stats.refreshes.Load()
	}
	require.EqualValues(t, 1, refreshes)
}

func TestRefreshTimes(t *testing.T) {
	t.Parallel()
	rdb, key := standalone(t).plain(t), newKey()
	db := tableOf("row", key)
	c := open(t, rdb, Config[string]{TTL: time.Hour, Jitter: -1, RefreshAhead: 20 * time.Minute, StaleFor: time.Hour, Load: db.load})
	requireGet(t, c, key, "row")
	require.InDelta(t, 2*time.Hour, rdb.PTTL(t.Context(), key).Val(), float64(patient))
	record := lease.Parse(rdb.Get(t.Context(), key).Val())
	early, _ := record.Due(time.Now().Add(39 * time.Minute).UnixMilli())
	late, _ := record.Due(time.Now().Add(40 * time.Minute).UnixMilli())
	require.Equal(t, []bool{false, true}, []bool{early, late})
	requireGet(t, c, key, "row")
	c.work.Wait()
	require.EqualValues(t, 1, db.loads.Load())
}

func TestRefreshAheadGoesByTheServersClock(t *testing.T) {
	t.Parallel()
	rdb, keys := standalone(t).plain(t), newKeys(3)
	db := tableOf("new", keys[0], keys[2])
	c := open(t, rdb, Config[string]{RefreshAhead: 10 * time.Minute, LoadMany: db.loadMany})
	plantDue(t, rdb, keys[0], 9*time.Minute)
	plantDue(t, rdb, keys[1], 9*time.Minute)  // its row is gone
	plantDue(t, rdb, keys[2], 30*time.Minute) // by a writer whose clock is behind
	for _, want := range []map[string]string{
		{keys[0]: "old", keys[1]: "old", keys[2]: "old"},
		{keys[0]: "new", keys[2]: "old"},
	} {
		values, err := c.GetMany(t.Context(), keys)
		require.NoError(t, err)
		require.Equal(t, want, values)
		c.work.Wait()
	}
	require.EqualValues(t, 1, db.batches.Load())
}

func TestInvalidateVoidsARefresh(t *testing.T) {
	t.Parallel()
	rdb, key, loader := standalone(t).plain(t), newKey(), make(gate)
	c := open(t, rdb, Config[string]{StaleFor: time.Hour, Load: loader.load})
	plantDue(t, rdb, key, 30*time.Minute)
	requireGet(t, c, key, "old")
	load := loader.next(t)
	require.InDelta(t, 30*time.Minute, rdb.PTTL(t.Context(), key).Val(), float64(patient), "the value keeps its TTL")
	require.NoError(t, c.Invalidate(t.Context(), key))
	load.give("stale")
	c.work.Wait()
	require.Zero(t, rdb.Exists(t.Context(), key).Val())
}

func TestAFailedRefreshKeepsTheValueAndIsRetried(t *testing.T) {
	t.Parallel()
	rdb, key, loader := standalone(t).plain(t), newKey(), make(gate)
	var log strings.Builder
	c := open(t, rdb, Config[string]{StaleFor: time.Hour, Load: loader.load, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	plantDue(t, rdb, key, time.Hour)
	requireGet(t, c, key, "old")
	load, failedAt := loader.next(t), time.Now()
	load <- func() (string, error) { return "", errors.New("boom") }
	c.work.Wait()
	require.Contains(t, log.String(), "boom")
	require.NotContains(t, log.String(), key)
	redistest.Await(t, "the refresh is retried", func() bool {
		requireGet(t, c, key, "old")
		return c.stats.refreshes.Load() == 2
	})
	require.Greater(t, time.Since(failedAt), 900*time.Millisecond)
	loader.next(t).give("new")
	c.work.Wait()
	requireGet(t, c, key, "new")
}
