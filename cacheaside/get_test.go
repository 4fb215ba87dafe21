package cacheaside

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cacheaside/internal/lease"
	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

func batchMakesOneLoad(t *testing.T, s site) {
	keys := append(newKeys(1200), "{"+newKey(), newKey()+"{}\x00\xff\r\n")
	cached, elsewhere, absent := keys[0], keys[1], keys[2]
	db, loader := tableOf("row", slices.Concat(keys[:2], keys[3:])...), make(gate)
	c := open(t, s.client(t), Config[string]{Load: db.load, LoadMany: db.loadMany})
	requireGet(t, c, cached, "row")
	other := goGet(t.Context(), open(t, s.client(t), Config[string]{Load: loader.load}), elsewhere)
	load := loader.next(t)
	go func() {
		for db.batches.Load() == 0 && clock.Sleep(t.Context(), time.Millisecond) == nil {
			continue
		}
		load.give("theirs")
	}()
	for range 2 {
		values, err := c.GetMany(t.Context(), slices.Concat(keys, keys[:10]))
		require.NoError(t, err)
		require.Len(t, values, len(keys)-1)
		require.NotContains(t, values, absent)
		require.Equal(t, "theirs", values[elsewhere])
		require.Equal(t, "row", values[keys[len(keys)-1]])
		require.EqualValues(t, 1, db.batches.Load())
		require.EqualValues(t, len(keys)-1, db.loads.Load())
	}
	require.NoError(t, receive(t, other).err)
}

func TestGetManyKeepsWhatItCouldGet(t *testing.T) {
	t.Parallel()
	rdb, boom := standalone(t).plain(t), errors.New("boom")
	c := open(t, rdb, Config[string]{Load: func(_ context.Context, key string) (string, error) {
		if key == "bad" {
			return "", boom
		}
		return key, nil
	}})
	values, err := c.GetMany(t.Context(), []string{"", "bad", "b"})
	require.ErrorIs(t, err, boom)
	require.Equal(t, map[string]string{"": "", "b": "b"}, values)

	values, err = c.GetMany(t.Context(), nil)
	require.NoError(t, err)
	require.Empty(t, values)
	_, err = c.GetMany(t.Context(), make([]string, maxBatch+1))
	require.ErrorContains(t, err, "at most 100000")

	vague := open(t, rdb, Config[string]{LoadMany: func(context.Context, []string) (map[string]string, error) { return nil, ErrNotFound }})
	_, err = vague.GetMany(t.Context(), newKeys(2))
	require.ErrorContains(t, err, "must leave out")
}

func TestWarmWaitsForTheLimitsAndJittersTTLs(t *testing.T) {
	t.Parallel()
	rdb, keys := standalone(t).plain(t), newKeys(1100)
	db := tableOf("row", keys...)
	c := open(t, rdb, Config[string]{TTL: 100 * time.Hour, LoadMany: db.loadMany, LoadRate: 4, MaxWait: -1})
	for range 2 {
		require.NoError(t, c.Warm(t.Context(), keys))
		require.EqualValues(t, 3, db.batches.Load())
		require.EqualValues(t, len(keys), db.loads.Load())
	}
	hours := map[int]bool{}
	for _, key := range keys[:300] {
		hours[int((rdb.PTTL(t.Context(), key).Val() + patient).Hours())] = true
	}
	delete(hours, 100)
	require.Equal(t, []int{90, 91, 92, 93, 94, 95, 96, 97, 98, 99}, slices.Sorted(maps.Keys(hours)))
}

func TestWhatDoesNotDecodeIsReloaded(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	for _, stored := range []string{
		"", `"bare JSON"`, "hs1", "hs1V", "hs1Nx", "hs1L-short", `hs2V0000000000000"later version"`, `hs1Vxxxxxxxxxxxxx"bad time"`,
		lease.ValueEntry(`{"another": "type"}`, 0), lease.ValueEntry(`"cut`, 0),
		"hs1L" + strings.Repeat("x", 39), "hs1L" + strings.Repeat("0", 39), "hs1L" + strings.Repeat("9", 39) + "tail",
	} {
		key := newKey()
		db := tableOf("row", key)
		c := open(t, rdb, Config[string]{Load: db.load})
		require.NoError(t, rdb.Set(t.Context(), key, stored, 0).Err())
		requireGet(t, c, key, "row")
		requireGet(t, c, key, "row")
		require.EqualValues(t, 1, db.loads.Load(), stored)
	}
}

// rawCodec keeps the bytes that it is given, and panics on none.
type rawCodec struct{ decodes *atomic.Int64 }

func (rawCodec) Marshal(value []byte) ([]byte, error) { return value, nil }

func (c rawCodec) Unmarshal(data []byte) ([]byte, error) {
	c.decodes.Add(1)
	_ = data[0]
	return data, nil
}

func TestAHotValueIsServedFromMemoryAndIsTheCallersOwn(t *testing.T) {
	t.Parallel()
	s, key, codec, row := standalone(t), newKey(), rawCodec{new(atomic.Int64)}, []byte("row")
	rdb, admin := s.plain(t), s.plain(t)
	require.NoError(t, addHook(t, rdb, hotkey.Rule{Match: "item:*", MaxStale: patient}).Pin(key, time.Hour))
	c := open(t, rdb, Config[[]byte]{Codec: codec, Load: func(context.Context, string) ([]byte, error) { return row, nil }})
	read := func() {
		for range 500 {
			value, err := c.Get(t.Context(), key)
			require.NoError(t, err)
			require.Equal(t, "row", string(value))
			value[0] = 'X'
		}
	}
	redistest.Await(t, "reads cost neither a GET nor a decode", func() bool {
		gets, err := redistest.Calls(t.Context(), admin, "get")
		require.NoError(t, err)
		decodes := codec.decodes.Load()
		read()
		after, _ := redistest.Calls(t.Context(), admin, "get")
		return after == gets && codec.decodes.Load() == decodes
	})
	require.Equal(t, "row", string(row))

	row = []byte("new")
	require.NoError(t, c.Invalidate(t.Context(), key))
	requireGet(t, c, key, row)
}

func TestAValueThatCannotBeStoredIsAnError(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	nan := open(t, rdb, Config[float64]{Load: func(context.Context, string) (float64, error) { return math.NaN(), nil }})
	require.ErrorContains(t, errorOf(t, nan, "a"), "encoding the value")
	empty := open(t, rdb, Config[[]byte]{Codec: rawCodec{new(atomic.Int64)}, Load: func(context.Context, string) ([]byte, error) { return nil, nil }})
	require.ErrorContains(t, errorOf(t, empty, "b"), "does not decode: panic")
}

func TestOtherClients(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	for name, rdb := range map[string]redis.UniversalClient{
		"sentinel": redistest.StartSentinel(t).Client(t),
		"ring":     redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": a.Addr, "b": b.Addr}})),
		"RESP2":    redistest.Closing(t, redis.NewClient(&redis.Options{Addr: a.Addr, Protocol: 2})),
	} {
		keys := newKeys(20)
		db := tableOf("row", keys...)
		c := open(t, rdb, Config[string]{LoadMany: db.loadMany})
		require.NoError(t, c.Warm(t.Context(), keys), name)
		require.NoError(t, c.Invalidate(t.Context(), keys[:5]...), name)
		values, err := c.GetMany(t.Context(), keys)
		require.NoError(t, err, name)
		require.Len(t, values, 20, name)
		require.EqualValues(t, 25, db.loads.Load(), name)
	}
}
