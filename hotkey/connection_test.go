package hotkey_test

import (
	"context"
	"log/slog"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestADatabaseThatOnConnectSelectsHoldsForEverything(t *testing.T) {
	t.Parallel()
	for name, onConnect := range map[string]func(context.Context, *redis.Conn) error{
		"alone": func(ctx context.Context, cn *redis.Conn) error { return cn.Select(ctx, 3).Err() },
		"in a pipeline": func(ctx context.Context, cn *redis.Conn) error {
			return second(cn.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Select(ctx, 3).Err() }))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, redistest.Start(t), &redis.Options{OnConnect: onConnect}, cacheAll())
			db0 := r.outside
			r.setOutside("k", "db0")
			r.outside = redistest.Closing(t, redis.NewClient(&redis.Options{Addr: r.server.Addr, DB: 3}))
			r.setOutside("k", "db3")
			r.cached("k")
			assert.Equal(t, "db3", r.get("k"))

			for i, pipe := range []redis.Pipeliner{r.rdb.Pipeline(), r.rdb.TxPipeline()} {
				pipe.Set(bg, strconv.Itoa(i), "v", 0)
				require.NoError(t, second(pipe.Exec(bg)))
			}
			assert.Equal(t, []int64{1, 3}, []int64{db0.DBSize(bg).Val(), r.outside.DBSize(bg).Val()})
		})
	}
}

func TestALoginInOnConnectHoldsForTracking(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "root-secret", "--user", "app", "on", ">pw", "~*", "+@all")
	opts := redis.Options{Addr: server.Addr, DisableIdentity: true, OnConnect: func(ctx context.Context, cn *redis.Conn) error {
		return cn.AuthACL(ctx, "app", "pw").Err()
	}}
	r := rigOf(t, server, func(tb testing.TB) *redis.Client { return redistest.Closing(tb, redis.NewClient(&opts)) }, cacheAll())
	r.requireTracked("k")
}

func TestAUserOfOneDatabaseIsTracked(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	if err := server.Client(t).ACLSetUser(bg, "app", "on", ">pw", "~*", "+@all", "db=1").Err(); err != nil {
		t.Skip("the server has no permissions for databases")
	}
	rigOn(t, server, &redis.Options{Username: "app", Password: "pw", DB: 1}, cacheAll()).requireTracked("k")
}

func TestALinkWhoseKeysAreAllRefusedIsNotUp(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	cfg := cacheAll()
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	server := redistest.Start(t, "--user", "app", "on", ">pw", "~allowed", "+@all")
	r := rigOn(t, server, &redis.Options{Username: "app", Password: "pw"}, cfg)
	r.heat("s3cret")
	r.await("the link says that it is refused", func() bool {
		r.get("s3cret")
		return r.metric("tracking_links", "refused") == 1
	})
	log.await(t, "NOPERM")
	assert.NotContains(t, log.String(), "s3cret")
	r.requireTracked("allowed")
	assert.Equal(t, 1.0, r.metric("tracking_links", "up"), "one denied key does not spoil it for the others")
}

func TestADatabaseThatAClonesPipelineLeavesSelectedEndsServing(t *testing.T) {
	t.Parallel()
	r := newRig(t, cacheAll())
	r.setOutside("k", "db0")
	r.heat("k")
	pipe := r.rdb.(*redis.Client).WithTimeout(0).Pipeline()
	pipe.Select(bg, 3)
	pipe.Set(bg, "k", "db3", 0)
	require.NoError(t, second(pipe.Exec(bg)))
	for range 20 {
		require.Equal(t, "db0", r.get("k"))
	}
	assert.Equal(t, 1.0, r.metric("count_only", "connection_state"))
	assert.Equal(t, 1, r.calls("select"), "the hook sends none")
}

func TestFreshReadsThePrimaryOfAClientThatReadsReplicas(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 1, 1)
	primary, replica := c.Primaries[0].Client(t), c.Replicas[0].Client(t)
	require.NoError(t, primary.Set(bg, "k", "old", 0).Err())
	redistest.AwaitCaughtUp(t, primary, replica)
	redistest.Await(t, "the replica is listed", func() bool { return len(primary.ClusterSlots(bg).Val()[0].Nodes) == 2 })
	// The replica cannot log in again, and goes on answering.
	require.NoError(t, replica.ConfigSet(bg, "masterauth", "wrong").Err())
	require.NoError(t, replica.ConfigSet(bg, "masteruser", "nobody").Err())
	require.NoError(t, primary.ClientKillByFilter(bg, "type", "replica").Err())
	require.NoError(t, primary.MSet(bg, "k", "new", "{k}2", "new").Err())

	for _, noPolicies := range []bool{false, true} {
		rdb := redistest.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), ReadOnly: true, DisableRoutingPolicies: noPolicies}))
		h := attach(t, rdb, hotkey.Config{})
		redistest.Await(t, "the client reads the replica", func() bool {
			rdb.ReloadState(bg)
			return rdb.Get(bg, "k").Val() == "old"
		})
		for _, pin := range []bool{false, true} {
			if pin {
				require.NoError(t, h.Pin("k", maxWindow))
			}
			direct, _ := h.Get(hotkey.Fresh(bg), "k")
			pipe := rdb.Pipeline()
			queued := pipe.Get(hotkey.Fresh(bg), "k")
			require.NoError(t, second(pipe.Exec(bg)))
			executed := pipe.Get(bg, "k")
			require.NoError(t, second(pipe.Exec(hotkey.Fresh(bg))))
			assert.Equal(t, []string{"new", "new", "new", "new"}, []string{rdb.Get(hotkey.Fresh(bg), "k").Val(), direct, queued.Val(), executed.Val()})
			assert.Equal(t, []any{"new", "new"}, rdb.MGet(hotkey.Fresh(bg), "k", "{k}2").Val())
			assert.Equal(t, "embstr", rdb.ObjectEncoding(hotkey.Fresh(bg), "{k}2").Val())
			assert.Equal(t, "old", rdb.Get(bg, "k").Val(), "other reads still go to the replica")
		}
	}
}
