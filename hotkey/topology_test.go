package hotkey_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func (r *rig) awaitLinkOn(server *redistest.Server) {
	r.t.Helper()
	admin := server.Client(r.t)
	r.await("the key and its link are on the new node", func() bool {
		return r.Hot()[0].Node == server.Addr && strings.Contains(admin.ClientList(bg).Val(), linkName)
	})
}

func TestTrackingFollowsTheSlotOfAMissingKey(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	r, c := clusterRig(t, 2, cacheAll())
	r.cached("k")
	target := c.Primaries[1-slices.Index(c.Primaries, c.Owner(t, "k"))]
	c.MoveSlot(t, "k", target)
	r.setOutside("k", "created after the move")
	require.Equal(t, redis.Nil, r.rdb.Get(bg, "{k}cold").Err()) // the client learns of the move
	r.awaitLinkOn(target)
	r.await("the write is visible", func() bool { return r.get("k") == "created after the move" })
	r.requireTracked("k")
}

func TestTrackingFollowsAClusterFailover(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	c := redistest.StartCluster(t, 2, 1)
	r := rigOf(t, c.Primaries[0], c.Client, cacheAll())
	r.cached("b")
	require.Equal(t, c.Primaries[0].Addr, r.Hot()[0].Node)
	require.NoError(t, c.Replicas[0].Client(t).Do(bg, "cluster", "failover", "takeover").Err())
	r.await("the client has learnt of it", func() bool {
		r.rdb.Exists(bg, "{b}cold")
		return r.Hot()[0].Node == c.Replicas[0].Addr
	})
	r.awaitLinkOn(c.Replicas[0])
	r.requireTracked("b")
}

func TestTrackingFollowsASentinelFailoverWhileAllReadsAreAbsorbed(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	s := redistest.StartSentinel(t)
	r := rigOf(t, s.Primary, s.Client, cacheAll())
	r.cached("k")
	s.Failover(t)
	// Sentinel demotes the old primary, and drops its clients, only seconds later.
	r.awaitLinkOn(s.Replica)
	r.outside = s.Replica.Client(t)
	r.requireTracked("k")
}

func TestTrackingFollowsARingsNewShard(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	old, next := redistest.Start(t), redistest.Start(t)
	r := rigOf(t, old, ringOf(old), cacheAll())
	r.setOutside("k", "on the old shard")
	r.cached("k")
	r.rdb.(*redis.Ring).SetAddrs(map[string]string{"a": next.Addr})
	r.await("the new shard answers", func() bool { return r.rdb.Get(bg, "k").Err() == redis.Nil }) //nolint:errorlint // exactly Nil
	r.outside = next.Client(t)
	r.requireTracked("k")
}

func TestTrackingComesBackAfterARestart(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	r := newRig(t, cacheAll())
	r.setOutside("k", "lost in the restart")
	r.cached("k")
	r.server.Restart(t)
	r.await("the loss is visible", func() bool { return r.get("k") == "" })
	r.requireTracked("k")
}

func TestALinkThatDropsAllBytesIsNoticed(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr}, cacheAll())
	r.watched("k")
	proxy.Silence()
	r.await("the link is down", func() bool { return r.metric("tracking_links", "down") == 1 })
	proxy.Refuse()
	require.NotErrorIs(t, r.rdb.Get(bg, "k").Err(), redis.Nil, "the entry is void")
	proxy.Reset()
	r.requireTracked("k")
}

func TestAClientThatReadsFromReplicasFillsFromThePrimary(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	c := redistest.StartCluster(t, 1, 1)
	r := rigOf(t, c.Primaries[0], func(tb testing.TB) *redis.ClusterClient {
		return redistest.Closing(tb, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), ReadOnly: true}))
	}, cacheAll())
	r.requireTracked("k")
	primaryGets, err := redistest.Calls(bg, c.Primaries[0].Client(t), "get")
	require.NoError(t, err)
	assert.InDelta(t, r.metric("local_fills_total"), primaryGets, 2)
	assert.Positive(t, primaryGets)
	assert.NotContains(t, c.Replicas[0].Client(t).ClientList(bg).Val(), linkName)
}

func TestAClientThatReachesNoPrimaryDoesNotCache(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	var log syncBuffer
	cfg := cacheAll()
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r := rigOf(t, s.Primary, func(tb testing.TB) *redis.Client {
		opts := s.Options()
		opts.ReplicaOnly = true
		return redistest.Closing(tb, redis.NewFailoverClient(opts))
	}, cfg)
	r.heat("k")
	r.await("the log says why", func() bool {
		r.get("k")
		return strings.Contains(log.String(), "MaxStale needs a primary")
	})
	require.ErrorContains(t, r.SetRules(cfg.Rules), "MaxStale needs a primary")
	gets := r.calls("get")
	for range 50 {
		r.get("k")
	}
	assert.GreaterOrEqual(t, r.calls("get"), gets+50)
	assert.Equal(t, 1.0, r.metric("tracking_links", "replica"))
}
