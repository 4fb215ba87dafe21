package bigkey

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

const month = 30 * 24 * 3600

func plantIdle(t *testing.T, rdb redis.UniversalClient, keys ...string) {
	t.Helper()
	for _, key := range keys {
		fill(t, rdb, "zset", key, 400)
		setIdle(t, rdb, key, month)
	}
}

// follower starts a replica, and waits until the save for it is over.
func follower(t *testing.T, of node, args ...string) node {
	t.Helper()
	do(t, of, "CONFIG SET repl-diskless-sync-delay 0")
	replica := start(t, append(args, "--replicaof", "127.0.0.1", strconv.Itoa(of.Port))...)
	redistest.AwaitCaughtUp(t, of.Client, replica.Client)
	redistest.Await(t, "the save is over", func() bool {
		return strings.Contains(of.Info(t.Context(), "persistence").Val(), "rdb_bgsave_in_progress:0")
	})
	return replica
}

func unlinkIfIdle(t *testing.T, server Server, keys ...string) map[string]string {
	t.Helper()
	return ran(t, planned(t, server, UnlinkOptions{Names: keys, MinIdle: time.Hour}), RunOptions{})
}

func TestAKeyThatIsReadOnAReplicaIsNotIdle(t *testing.T) {
	t.Parallel()
	n := start(t)
	replica := follower(t, n)
	chained := follower(t, replica)
	rdb := n.db(t, 3)
	plantIdle(t, rdb, "idle", "read", "read further down", "read at last")
	redistest.AwaitCaughtUp(t, n.Client, chained.Client)
	do(t, replica.db(t, 3), "ZCARD read")
	do(t, chained.db(t, 3), "ZCARD", "read further down")

	r := scanned(t, at(n.Addr), ScanOptions{})
	for _, k := range r.Keys {
		assert.Equal(t, k.Name == "idle" || k.Name == "read at last", *k.IdleSeconds >= month, k.Name)
	}
	assert.Regexp(t, `Nothing has used "(idle|read at last)" and 1 more big key for`, strings.Join(r.Advice, "\n"))
	assert.Equal(t, !n.hasNoTouch(t), strings.Contains(strings.Join(r.Notes, ""), "a scan counts as a use"))

	// Before Redis 7.2, the scan has used the keys on the primary.
	plantIdle(t, rdb, "idle", "read", "read further down", "read at last")
	redistest.AwaitCaughtUp(t, n.Client, chained.Client)
	do(t, replica.db(t, 3), "ZCARD read")
	do(t, chained.db(t, 3), "ZCARD", "read further down")
	p := planned(t, at(n.Addr), UnlinkOptions{Names: names(r.Keys), DB: new(3), MinIdle: time.Hour})
	want := all(names(r.Keys), "skipped: it was used too recently, on a replica")
	want["idle"] = "unlinked"
	assert.Equal(t, want, ran(t, p, RunOptions{Audit: beforeRemoval(func() { do(t, replica.db(t, 3), "ZCARD", "read at last") })}))
	assert.EqualValues(t, 3, do(t, rdb, "DBSIZE"))
}

func TestTheReplicasOfAClusterAndOfASentinelAreAsked(t *testing.T) {
	t.Parallel()
	c, s := redistest.StartCluster(t, 1, 1), redistest.StartSentinel(t)
	for addr, pair := range map[string][2]node{
		c.Primaries[0].Addr: {on(t, c.Primaries[0]), on(t, c.Replicas[0])}, s.Sentinel.Addr: {on(t, s.Primary), on(t, s.Replica)},
	} {
		plantIdle(t, pair[0], "idle", "read")
		redistest.AwaitCaughtUp(t, pair[0].Client, pair[1].Client)
		reader := redistest.Closing(t, pair[1].Conn())
		reader.ReadOnly(t.Context())
		require.NoError(t, reader.ZCard(t.Context(), "read").Err())
		assert.Equal(t, map[string]string{"idle": "unlinked", "read": "skipped: it was used too recently, on a replica"},
			unlinkIfIdle(t, at(addr), "idle", "read"))
	}
}

func TestAKeyStaysWhereItsUseCannotBeKnown(t *testing.T) {
	t.Parallel()
	lrm := func(t *testing.T, n node) {
		if n.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lrm").Err() != nil {
			t.Skip("the server has no LRM")
		}
	}
	for name, c := range map[string]struct {
		reason, acl string
		arrange     func(*testing.T, node)
	}{
		"LRM":              {"allkeys-lrm", "", lrm},
		"LRM on a replica": {"allkeys-lrm", "", func(t *testing.T, n node) { lrm(t, follower(t, n)) }},
		"no INFO":          {"it takes INFO", "-info", func(*testing.T, node) {}},
		"a closed replica": {"the replica 127.0.0.1", "", func(t *testing.T, n node) { do(t, follower(t, n), "ACL SETUSER limited off") }},
		"a replica that gives its primary's address": {"no address of its own", "", func(t *testing.T, n node) {
			follower(t, n, "--replica-announce-port", strconv.Itoa(n.Port))
		}},
		"a save": {"is saving", "", func(t *testing.T, n node) {
			do(t, n, "SET slow 1")
			do(t, n, "CONFIG SET rdb-key-save-delay 100000000")
			do(t, n, "BGSAVE")
			t.Cleanup(func() { n.FlushAll(context.Background()) }) // which ends the child
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t)
			server := at(n.Addr)
			if c.acl != "" || name == "a closed replica" {
				server = n.user(t, "~* +@all "+c.acl)
			}
			plantIdle(t, n, "k")
			c.arrange(t, n)
			p := planned(t, server, UnlinkOptions{Names: []string{"k"}, MinIdle: time.Hour})
			assert.Equal(t, 1, p.Unchecked)
			assert.Regexp(t, "^left: its idle time cannot be known: .*"+c.reason, ran(t, p, RunOptions{})["k"])

			r := scanned(t, server, ScanOptions{})
			assert.Nil(t, r.Keys[0].IdleSeconds)
			assert.NotContains(t, strings.Join(r.Advice, ""), "Nothing has used")
			assert.Contains(t, strings.Join(r.Notes, ""), c.reason)
		})
	}
}

func TestNoTimeOverflows(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "set", "k", 400)
	do(t, n, "PEXPIREAT k", int64(math.MaxInt64))
	k := scanned(t, at(n.Addr), ScanOptions{}).Keys[0]
	assert.InDelta(t, math.MaxInt64/1000-time.Now().Unix(), *k.TTLSeconds, 100)

	parts, err := Split(t.Context(), at(n.Addr), SplitOptions{Key: "k", Parts: 2})
	require.NoError(t, err)
	for _, part := range parts {
		assert.InDelta(t, math.MaxInt64-time.Now().UnixMilli(), do(t, n, "PTTL", part.Name), 100_000)
	}

	now := time.Now()
	assert.NoError(t, unused(&Key{MeasuredAt: now, IdleSeconds: new(int64(math.MaxInt64)), Touched: true}, 0, now, time.Hour))
}
