// Package topology gives one view of the nodes behind a Client, a failover
// client, a ClusterClient or a Ring.
package topology

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/hashtag"
)

// Topology is safe for concurrent use.
type Topology struct {
	client  redis.UniversalClient // also one of the next three
	single  *redis.Client
	cluster *redis.ClusterClient
	ring    *redis.Ring

	loaded     atomic.Bool
	lastDialed atomic.Pointer[string]
	adopt      atomic.Pointer[func(*redis.Client)]
}

// New returns the topology of rdb, or an error for other kinds of client.
func New(rdb redis.UniversalClient) (*Topology, error) {
	t := &Topology{client: rdb}
	switch rdb := rdb.(type) {
	case *redis.Client:
		t.single = rdb
	case *redis.ClusterClient:
		t.cluster = rdb
	case *redis.Ring:
		t.ring = rdb
	}
	if t.single == nil && !t.Sharded() {
		return nil, fmt.Errorf("the client must be a non-nil *redis.Client, *redis.ClusterClient or *redis.Ring, not %T", rdb)
	}
	t.loaded.Store(t.cluster == nil)
	return t, nil
}

// Client returns the client that New was given.
func (t *Topology) Client() redis.UniversalClient { return t.client }

// Sharded reports whether commands go on to node clients with hooks of their own.
func (t *Topology) Sharded() bool { return t.cluster != nil || t.ring != nil }

// Failover reports whether the client is a single one that Sentinel points at
// its server.
func (t *Topology) Failover() bool {
	return t.single != nil && t.single.Options().Addr == "FailoverClient"
}

// Protocol returns the RESP version that the client asks for.
func (t *Topology) Protocol() int {
	var asked int
	switch {
	case t.single != nil:
		asked = t.single.Options().Protocol
	case t.ring != nil:
		asked = t.ring.Options().Protocol
	default:
		asked = t.cluster.Options().Protocol
	}
	if asked == 2 {
		return 2
	}
	return 3
}

// BuiltInCache reports whether go-redis's own client-side cache is configured.
func (t *Topology) BuiltInCache() bool {
	if t.single != nil {
		return HasBuiltInCache(t.single)
	}
	return t.cluster != nil && t.cluster.Options().ClientSideCacheConfig != nil
}

// HasBuiltInCache is BuiltInCache for one node.
func HasBuiltInCache(node *redis.Client) bool {
	return node.Options().ClientSideCacheConfig != nil || node.Options().ClientSideCache != nil
}

// OnEveryNode has adopt called for each node client of a sharded client:
// for a new one before it is used, and for the others by Load.
func (t *Topology) OnEveryNode(adopt func(*redis.Client)) {
	t.adopt.Store(&adopt)
	if t.cluster != nil {
		t.cluster.OnNewNode(adopt)
	} else if t.ring != nil {
		t.ring.OnNewNode(adopt)
		for _, node := range t.ring.GetShardClients() {
			adopt(node)
		}
	}
}

// Locate finds out where a failover client's server is, unless a dial has shown it.
func (t *Topology) Locate(ctx context.Context) {
	if !t.Failover() || t.lastDialed.Load() != nil {
		return
	}
	opts := t.single.Options()
	if conn, err := opts.Dialer(ctx, opts.Network, opts.Addr); err == nil {
		t.lastDialed.CompareAndSwap(nil, new(conn.RemoteAddr().String()))
		_ = conn.Close()
	}
}

// Load asks a cluster for its nodes, until that has worked once.
func (t *Topology) Load(ctx context.Context) {
	if adopt := t.adopt.Load(); adopt != nil && !t.loaded.Load() {
		t.loaded.Store(nil == t.cluster.ForEachShard(ctx, func(_ context.Context, node *redis.Client) error {
			(*adopt)(node)
			return nil
		}))
	}
}

// Reload has a cluster client refresh its slots in the background.
func (t *Topology) Reload(ctx context.Context) {
	if t.cluster != nil {
		t.cluster.ReloadState(ctx)
	}
}

// Primary returns the node that the client takes for the owner of key. It does
// not wait for the network.
func (t *Topology) Primary(ctx context.Context, key string) (*redis.Client, error) {
	switch {
	case t.single != nil:
		return t.single, nil
	case !t.loaded.Load():
		return nil, errors.New("the cluster's slots are not known yet")
	}
	return NodeOf(ctx, t.client, key)
}

// NodeOf returns the node that a ClusterClient or Ring takes for the owner of
// key, and nil for any other client. A cluster client may have to ask for its slots.
func NodeOf(ctx context.Context, rdb redis.UniversalClient, key string) (*redis.Client, error) {
	switch rdb := rdb.(type) {
	case *redis.ClusterClient:
		return rdb.MasterForKey(ctx, key)
	case *redis.Ring:
		return rdb.GetShardClientForKey(key)
	}
	return nil, nil
}

// Dialed notes where a failover client has just connected to.
func (t *Topology) Dialed(remote string) { t.lastDialed.Store(&remote) }

// Addr returns the address of a node.
func (t *Topology) Addr(node *redis.Client) string {
	if remote := t.lastDialed.Load(); remote != nil {
		return *remote
	}
	return node.Options().Addr
}

// PrimaryAddr returns the address of a key's Primary, or "" while that is unknown.
func (t *Topology) PrimaryAddr(key string) string {
	node, err := t.Primary(context.Background(), key)
	if err != nil {
		return ""
	}
	return t.Addr(node)
}

// Together reports whether two keys are on the same shard, whatever the layout.
func (t *Topology) Together(a, b string) bool {
	return !t.Sharded() || hashtag.Of(a) == hashtag.Of(b)
}
