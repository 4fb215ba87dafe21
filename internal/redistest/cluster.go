package redistest

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const slotCount = 16384

// Cluster is a Redis Cluster. The fields give the roles at its start: the
// primaries own equal ranges of slots, in order, and Replicas[i] follows
// Primaries[i].
type Cluster struct {
	Primaries []*Server
	Replicas  []*Server

	admins map[*Server]*redis.Client
}

// StartCluster runs a cluster whose first few primaries have one replica each.
func StartCluster(tb testing.TB, primaries, replicas int, args ...string) *Cluster {
	tb.Helper()
	ctx := tb.Context()
	args = append([]string{
		"--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--repl-diskless-sync-delay", "0",
		"--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no",
	}, args...)
	nodes := make([]*Server, primaries+replicas)
	clients := make([]*redis.Client, len(nodes))
	admins := map[*Server]*redis.Client{}
	for i := range nodes {
		nodes[i] = Start(tb, args...)
		clients[i] = nodes[i].Client(tb)
		admins[nodes[i]] = clients[i]
		require.NoError(tb, clients[i].Do(ctx, "cluster", "set-config-epoch", i+1).Err())
		if i < primaries {
			require.NoError(tb, clients[i].ClusterAddSlotsRange(ctx, i*slotCount/primaries, (i+1)*slotCount/primaries-1).Err())
		}
		for _, earlier := range nodes[:i] {
			require.NoError(tb, clients[i].ClusterMeet(ctx, host, strconv.Itoa(earlier.Port)).Err())
		}
	}
	for i, replica := range clients[primaries:] {
		id := clients[i].ClusterMyID(ctx).Val()
		Await(tb, "the replica knows its primary", func() bool { return replica.ClusterReplicate(ctx, id).Err() == nil })
		AwaitCaughtUp(tb, clients[i], replica)
		// CLUSTER SLOTS hides a replica whose offset is still zero.
		require.NoError(tb, clients[i].FlushAll(ctx).Err())
	}
	for _, client := range clients {
		Await(tb, "the cluster has formed", func() bool {
			listed := 0
			for _, slots := range client.ClusterSlots(ctx).Val() {
				listed += len(slots.Nodes)
			}
			return listed == len(nodes) && strings.Contains(client.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
	return &Cluster{Primaries: nodes[:primaries:primaries], Replicas: nodes[primaries:], admins: admins}
}

// Addrs returns the addresses of all nodes.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, s := range slices.Concat(c.Primaries, c.Replicas) {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// Client returns a client with default options that is closed when the test ends.
func (c *Cluster) Client(tb testing.TB) *redis.ClusterClient {
	return Closing(tb, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()}))
}

// Owner returns the primary of key's slot, as the first node sees it.
func (c *Cluster) Owner(tb testing.TB, key string) *Server {
	tb.Helper()
	first := c.admins[c.Primaries[0]]
	slot := int(first.ClusterKeySlot(tb.Context(), key).Val())
	for _, slots := range first.ClusterSlots(tb.Context()).Val() {
		for _, s := range slices.Concat(c.Primaries, c.Replicas) {
			if slots.Start <= slot && slot <= slots.End && slots.Nodes[0].Addr == s.Addr {
				return s
			}
		}
	}
	tb.Fatalf("no node owns slot %d", slot)
	return nil
}

// MoveSlot migrates key's slot, with all its keys, to another primary.
func (c *Cluster) MoveSlot(tb testing.TB, key string, to *Server) {
	tb.Helper()
	ctx := tb.Context()
	source, target := c.admins[c.Owner(tb, key)], c.admins[to]
	slot := int(source.ClusterKeySlot(ctx, key).Val())
	sourceID, targetID := source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
	require.NoError(tb, target.Do(ctx, "cluster", "setslot", slot, "importing", sourceID).Err())
	require.NoError(tb, source.Do(ctx, "cluster", "setslot", slot, "migrating", targetID).Err())
	for source.ClusterCountKeysInSlot(ctx, slot).Val() > 0 {
		for _, name := range source.ClusterGetKeysInSlot(ctx, slot, 100).Val() {
			require.NoError(tb, source.Do(ctx, "migrate", host, to.Port, name, 0, 5000, "replace").Err())
		}
	}
	require.NoError(tb, target.Do(ctx, "cluster", "setslot", slot, "node", targetID).Err())
	for _, s := range c.Primaries {
		// A node that has become a replica refuses this, and learns by gossip.
		_ = c.admins[s].Do(ctx, "cluster", "setslot", slot, "node", targetID).Err()
	}
}
