package bigkey

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func digests(t *testing.T, servers ...*redistest.Server) (all []any) {
	for _, s := range servers {
		all = append(all, on(t, s).digest(t))
	}
	return all
}

func awaitReplica(t *testing.T, primary, replica *redistest.Server) {
	t.Helper()
	from, to := on(t, primary), on(t, replica)
	redistest.Await(t, "the replica has caught up", func() bool { return from.digest(t) == to.digest(t) })
}

func TestCluster(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 1, redistest.DebugArgs()...)
	rdb := c.Client(t)
	want := plant(t, rdb)
	server := at(c.Replicas[0].Addr)

	r := scanned(t, server, ScanOptions{})
	require.True(t, r.Complete, r.Reasons)
	require.ElementsMatch(t, want, names(r.Keys))
	for _, k := range r.Keys {
		assert.Equal(t, c.Owner(t, k.Name).Addr, k.Node)
	}
	assert.Len(t, r.Shards, 3)
	assert.Greater(t, r.Skew, 2.0)
	assert.Contains(t, strings.Join(r.Advice, "\n"), c.Owner(t, "big:string").Addr+" holds")

	t.Run("replicas", func(t *testing.T) {
		awaitReplica(t, c.Primaries[0], c.Replicas[0])
		before := on(t, c.Primaries[0]).calls(t, "scan")
		r := scanned(t, server, ScanOptions{Replicas: true})
		assert.True(t, r.Complete, r.Reasons)
		assert.ElementsMatch(t, want, names(r.Keys))
		assert.Equal(t, before, on(t, c.Primaries[0]).calls(t, "scan"))
		assert.Contains(t, r.Notes, c.Primaries[1].Addr+" has no replica in sync, so it was scanned itself")
	})
	t.Run("backup, unlink and restore", func(t *testing.T) {
		before, path := digests(t, c.Primaries...), tempPath(t)
		assert.Equal(t, all(want, "unlinked"), ran(t, planned(t, server, UnlinkOptions{Report: r}), RunOptions{Backup: path, Gradual: true}))
		assert.Empty(t, scanned(t, server, ScanOptions{}).Keys)
		assert.Equal(t, all(want, "restored"), restored(t, server, path, RestoreOptions{}))
		assert.Equal(t, before, digests(t, c.Primaries...))
	})
	t.Run("split", func(t *testing.T) {
		parts, err := Split(t.Context(), server, SplitOptions{Key: "big:hash", Parts: 8})
		require.NoError(t, err)
		nodes := map[string]bool{}
		for _, part := range parts {
			nodes[part.Node] = true
			assert.Equal(t, *part.Elements, rdb.HLen(t.Context(), part.Name).Val())
		}
		assert.Len(t, nodes, 3)
	})
	t.Run("hidden nodes", func(t *testing.T) {
		r := scanned(t, on(t, c.Primaries[0]).user(t, "~* +@all -cluster"), ScanOptions{})
		requireIncomplete(t, r, "only one node of the cluster")
		assert.Contains(t, r.ACL, "+cluster|slots")
	})
	elsewhere := func(key string) *redistest.Server {
		if c.Owner(t, key) == c.Primaries[1] {
			return c.Primaries[2]
		}
		return c.Primaries[1]
	}
	t.Run("a slot in motion", func(t *testing.T) {
		source := on(t, c.Primaries[0])
		do(t, source, "CLUSTER SETSLOT 1 MIGRATING", do(t, on(t, c.Primaries[1]), "CLUSTER MYID"))
		requireIncomplete(t, scanned(t, server, ScanOptions{}), "slots moved")
		requireIncomplete(t, scanned(t, server, ScanOptions{Replicas: true}), "slots moved")
		do(t, source, "CLUSTER SETSLOT 1 STABLE")
	})
	t.Run("a slot that moves during the scan, and after the plan", func(t *testing.T) {
		p := planned(t, at(c.Primaries[0].Addr), UnlinkOptions{Names: []string{"big:set"}})
		move := func() { c.MoveSlot(t, "big:set", elsewhere("big:set")) }
		requireIncomplete(t, scanned(t, server, ScanOptions{OnProgress: once(move)}), "slots moved")
		assert.Equal(t, "unlinked", ran(t, p, RunOptions{})["big:set"])
	})
	t.Run("a lost node", func(t *testing.T) {
		c.Primaries[2].Kill()
		r := scanned(t, at(c.Primaries[0].Addr), ScanOptions{})
		requireIncomplete(t, r, c.Primaries[2].Addr+": not scanned to the end")
		assert.True(t, r.Shards[0].Complete)
		assert.Positive(t, r.Shards[0].Keys)
	})
}

func TestClusterWithSeveralDatabases(t *testing.T) {
	t.Parallel()
	if len(start(t).ConfigGet(t.Context(), "cluster-databases").Val()) == 0 {
		t.Skip("the server's clusters have one database")
	}
	c := redistest.StartCluster(t, 1, 0, "--cluster-databases", "4")
	fill(t, on(t, c.Primaries[0]).db(t, 3), "set", "far", 400)
	r := scanned(t, at(c.Primaries[0].Addr), ScanOptions{})
	assert.Equal(t, map[string]string{"far": "unlinked"}, ran(t, planned(t, at(c.Primaries[0].Addr), UnlinkOptions{Report: r}), RunOptions{}))
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t, redistest.DebugArgs()...)
	primary, replica, server := on(t, s.Primary), on(t, s.Replica), at(s.Sentinel.Addr)
	want := plant(t, primary)
	awaitReplica(t, s.Primary, s.Replica)

	r := scanned(t, server, ScanOptions{})
	require.True(t, r.Complete, r.Reasons)
	assert.ElementsMatch(t, want, names(r.Keys))
	assert.Equal(t, []string{"sentinel", primary.Addr, redistest.MasterName}, []string{r.Deployment.Kind, r.Keys[0].Node, r.Keys[0].Master})

	for _, addr := range []string{s.Sentinel.Addr, primary.Addr} {
		r := scanned(t, at(addr), ScanOptions{Replicas: true})
		assert.ElementsMatch(t, want, names(r.Keys))
		assert.Equal(t, replica.Addr, r.Keys[0].Node)
		assert.Nil(t, r.Keys[0].IdleSeconds)
	}

	// The Sentinel has no such user, and needs none.
	guest := primary.user(t, "~* +@all")
	guest.Addr = server.Addr
	assert.True(t, scanned(t, guest, ScanOptions{}).Complete)

	do(t, replica, "CONFIG SET replica-read-only no")
	_, err := PlanUnlink(t.Context(), at(replica.Addr), UnlinkOptions{Report: r})
	assert.ErrorContains(t, err, "is a replica")

	p := planned(t, server, UnlinkOptions{Report: r})
	requireIncomplete(t, scanned(t, server, ScanOptions{OnProgress: once(func() { s.Failover(t) })}), "failover")
	assert.Equal(t, all(want, "unlinked"), ran(t, p, RunOptions{}))
	assert.False(t, replica.has(t, "big:hash"))
}

func TestSentinelWithSeveralMastersAndItsOwnPassword(t *testing.T) {
	t.Parallel()
	sentinel := redistest.Start(t, "--sentinel")
	admin := redistest.Closing(t, redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr}))
	nodes := map[string]node{"a": start(t), "b": start(t)}
	for name, n := range nodes {
		fill(t, n, "set", "only:"+name, 400)
		fill(t, n, "set", "both", 400)
		require.NoError(t, admin.Monitor(t.Context(), name, "127.0.0.1", fmt.Sprint(n.Port), "1").Err())
		redistest.Await(t, "Sentinel knows the master", func() bool { return admin.Master(t.Context(), name).Val()["runid"] != "" })
	}
	do(t, sentinel.Client(t), "ACL SETUSER default >watchword")
	server := at(sentinel.Addr)
	_, err := Scan(t.Context(), server, ScanOptions{})
	require.ErrorContains(t, err, "wants a password")
	server.SentinelPassword = "watchword"

	r := scanned(t, server, ScanOptions{})
	assert.ElementsMatch(t, []string{"only:a", "only:b", "both", "both"}, names(r.Keys))
	assert.Contains(t, ran(t, planned(t, server, UnlinkOptions{Names: []string{"both"}}), RunOptions{})["both"], "several masters")

	// What the report says of b must not reach a, which has a key of that name.
	r.Keys = slices.DeleteFunc(r.Keys, func(k Key) bool { return k.Master == "a" })
	assert.Equal(t, all([]string{"only:b", "both"}, "left: it is of another master"), ran(t, planned(t, at(nodes["a"].Addr), UnlinkOptions{Report: r}), RunOptions{}))
	path := tempPath(t)
	ran(t, planned(t, server, UnlinkOptions{Report: r}), RunOptions{Backup: path})
	assert.Equal(t, []bool{true, false}, []bool{nodes["a"].has(t, "both"), nodes["b"].has(t, "both")})
	assert.Equal(t, all([]string{"only:b", "both"}, "restored"), restored(t, server, path, RestoreOptions{}))

	server.MasterName = "b"
	assert.ElementsMatch(t, []string{"only:b", "both"}, names(scanned(t, server, ScanOptions{}).Keys))
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 1, 1, redistest.DebugArgs()...)
	old, promoted := on(t, c.Primaries[0]), on(t, c.Replicas[0])
	want := plant(t, old)
	awaitReplica(t, old.Server, promoted.Server)
	p := planned(t, at(old.Addr), UnlinkOptions{Report: scanned(t, at(old.Addr), ScanOptions{})})

	requireIncomplete(t, scanned(t, Server{Addr: old.Addr}, ScanOptions{OnProgress: once(func() {
		do(t, promoted, "CLUSTER FAILOVER TAKEOVER")
		redistest.Await(t, "the old primary follows the new one", func() bool {
			return old.InfoMap(t.Context(), "replication").Item("Replication", "master_link_status") == "up"
		})
	})}), "failover")
	assert.Equal(t, all(want, "unlinked"), ran(t, p, RunOptions{}))
	assert.False(t, promoted.has(t, "big:hash"))
}

func TestASentinelPasswordDoesNotLockOutAPlainServer(t *testing.T) {
	for _, password := range []string{"", "data"} {
		server := at(redistest.Start(t, "--requirepass", password).Addr)
		server.Password, server.SentinelPassword = password, "watchword"
		assert.True(t, scanned(t, server, ScanOptions{}).Complete)
	}
}
