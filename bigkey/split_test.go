package bigkey

import (
	"context"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

// Applications have this function built in, so it may never change.
func TestPartIsCRC32(t *testing.T) {
	assert.Equal(t, 0xCBF43926%1000, Part("123456789", 1000))
}

func TestSplit(t *testing.T) {
	t.Parallel()
	n, ctx := start(t), t.Context()
	rdb := n.db(t, 2)
	split := func(keyType string) []Key {
		fill(t, rdb, keyType, keyType, 5003)
		do(t, rdb, "EXPIRE", keyType, 900)
		before := do(t, rdb, "DEBUG DIGEST-VALUE", keyType)
		parts, err := Split(ctx, at(n.Addr), SplitOptions{Key: keyType, DB: 2, Parts: 4})
		require.NoError(t, err)
		require.Equal(t, before, do(t, rdb, "DEBUG DIGEST-VALUE", keyType))
		for i, part := range parts {
			assert.Equal(t, keyType+":"+strconv.Itoa(i), part.Name)
			assert.InDelta(t, 1251, *part.Elements, 100)
			assert.InDelta(t, 900, rdb.TTL(ctx, part.Name).Val().Seconds(), 60)
		}
		return parts
	}

	fields := map[string]string{}
	for i, part := range split("hash") {
		for field, value := range rdb.HGetAll(ctx, part.Name).Val() {
			require.Equal(t, i, Part(field, 4))
			fields[field] = value
		}
	}
	assert.Equal(t, rdb.HGetAll(ctx, "hash").Val(), fields)

	members := map[string]struct{}{}
	for i, part := range split("set") {
		for _, member := range rdb.SMembers(ctx, part.Name).Val() {
			require.Equal(t, i, Part(member, 4))
			members[member] = struct{}{}
		}
	}
	assert.Equal(t, rdb.SMembersMap(ctx, "set").Val(), members)

	var list []string
	for _, part := range split("list") {
		list = append(list, rdb.LRange(ctx, part.Name, 0, -1).Val()...)
	}
	assert.Equal(t, rdb.LRange(ctx, "list", 0, -1).Val(), list)

	var ranking []redis.Z
	for _, part := range split("zset") {
		ranking = append(ranking, rdb.ZRangeWithScores(ctx, part.Name, 0, -1).Val()...)
	}
	assert.Equal(t, rdb.ZRangeWithScores(ctx, "zset", 0, -1).Val(), ranking)
	assert.EqualValues(t, 4*5, rdb.DBSize(ctx).Val())
}

func TestSplitIntoMorePartsThanElements(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "list", "k", 2)
	_, err := Split(t.Context(), at(n.Addr), SplitOptions{Key: "k", Parts: 5, Prefix: "page"})
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"k", "page0", "page1"}, n.Keys(t.Context(), "*").Val())
	assert.EqualValues(t, -1, do(t, n, "TTL page0"))
}

func TestASplitThatFailsLeavesNoPart(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, c := range []struct {
		reason, marker string
		disturb        func(cancel func()) bool
		remain         []string
	}{
		{"it changed meanwhile", "HSET", func(func()) bool { return n.HSet(t.Context(), "k", "f1", "new").Err() == nil }, []string{"k"}},
		{`part "k:2": a key of that name exists`, "HSET", func(func()) bool { return n.Set(t.Context(), "k:2", "", 0).Err() == nil }, []string{"k", "k:2"}},
		{"connection lost", "HSET", func(func()) bool { return false }, []string{"k"}},
		{"canceled", "HSET", func(cancel func()) bool { cancel(); return true }, []string{"k"}},
	} {
		do(t, n, "FLUSHALL")
		fill(t, n, "hash", "k", 5000)
		ctx, cancel := context.WithCancel(t.Context())
		addr := redistest.StartTripwire(t, n.Server, "\r\n"+c.marker+"\r\n", 2, func() bool { return c.disturb(cancel) })
		_, err := Split(ctx, at(addr), SplitOptions{Key: "k", Parts: 4})
		assert.ErrorContains(t, err, c.reason)
		assert.ElementsMatch(t, c.remain, n.Keys(t.Context(), "*").Val(), c.reason)
	}
}

func TestSplitNeverRemovesAPartThatApplicationsCanSee(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "hash", "k", 400)
	addr := redistest.StartTripwire(t, n.Server, "\r\nRENAMENX\r\n", 2, func() bool {
		return n.HSet(t.Context(), "k:0", "new", "value").Err() == nil && n.HSet(t.Context(), "k:2", "new", "value").Err() == nil
	})
	_, err := Split(t.Context(), at(addr), SplitOptions{Key: "k", Parts: 4})
	assert.ErrorContains(t, err, `part "k:2": a key of that name exists`)
	assert.ErrorContains(t, err, "the parts before it")
	assert.ElementsMatch(t, []string{"k", "k:0", "k:1", "k:2"}, n.Keys(t.Context(), "*").Val())
	assert.Equal(t, "value", n.HGet(t.Context(), "k:0", "new").Val())
}

func TestSplitRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "set", "k", 400)
	do(t, n, "SET k:3 mine")
	for key, reason := range map[string]string{"k": `part "k:3": a key of that name exists`, "k:3": "it is a string", "none": "does not exist"} {
		_, err := Split(t.Context(), at(n.Addr), SplitOptions{Key: key, Parts: 4})
		assert.ErrorContains(t, err, reason)
	}
	assert.Zero(t, n.calls(t, "pexpire"))
}
