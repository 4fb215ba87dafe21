package origin

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/followers"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/outage"
)

// CheckInterval is how often to call Nodes.Check and Key.Follow.
const CheckInterval = 250 * time.Millisecond

// Nodes is what the keys of one client share. It is safe for concurrent use.
type Nodes struct {
	site      *attach.Site
	tracker   *tracking.Tracker
	copies    *copies.Store
	followers *followers.Set

	onlyReplica atomic.Bool
	busy        sync.Map // the nodes with a check under way
}

// New returns Nodes, which use the network only for keys that are read.
func New(site *attach.Site) *Nodes {
	n := &Nodes{site: site, copies: copies.New(site)}
	n.followers = followers.New(site, n.failed)
	n.tracker = tracking.New(tracking.Events{StateChanged: n.linkChanged, Moved: n.reload})
	return n
}

// Close ends all tracking and the connections to followers, and waits for that.
func (n *Nodes) Close() {
	n.tracker.Close()
	n.followers.Close()
}

// Dialed takes the address that a failover client has just connected to.
func (n *Nodes) Dialed(remote string) { n.tracker.Redial(remote) }

// OnlyReplica reports whether the client's one server is known to be no primary.
func (n *Nodes) OnlyReplica() bool { return n.onlyReplica.Load() }

// CopyFailures counts the commands on copies that failed.
func (n *Nodes) CopyFailures() int64 { return n.copies.Failures() }

// Links returns the state of each tracking link in use, by address.
func (n *Nodes) Links() map[string]tracking.State {
	links := map[string]tracking.State{}
	for node, state := range n.tracker.States() {
		links[n.site.Topology.Addr(node)] = state
	}
	return links
}

// Check keeps the client's view of its nodes current while no command leaves.
func (n *Nodes) Check(anyHot bool) {
	topology := n.site.Topology
	if anyHot {
		n.inBackground(nil, func() {
			topology.Load(n.site.Context())
			topology.Locate(n.site.Context())
		})
	}
	for _, node := range slices.AppendSeq(n.followers.Sweep(clock.Now()), maps.Keys(n.tracker.States())) {
		// Only a command shows that the client has failed over, or been closed.
		if topology.Failover() || node.PoolStats().TotalConns == 0 {
			n.inBackground(node, func() { n.failed(node, n.site.Ping(node)) })
		}
	}
	n.tracker.Sweep()
}

// inBackground runs one call at a time for each node, so that a node that hangs
// holds up nothing else.
func (n *Nodes) inBackground(node *redis.Client, do func()) {
	if _, running := n.busy.LoadOrStore(node, true); !running {
		go func() {
			defer n.busy.Delete(node)
			do()
		}()
	}
}

func (n *Nodes) reload() { n.site.Topology.Reload(n.site.Context()) }

// failed reacts to the error of a command that went straight to a node, as the
// client would have.
func (n *Nodes) failed(node *redis.Client, err error) {
	_, moved := redis.IsMovedError(err)
	switch {
	// One ErrClosed may be that of a connection that a failover closed.
	case errors.Is(err, redis.ErrClosed) && errors.Is(n.site.Ping(node), redis.ErrClosed):
		n.tracker.Drop(node)
		n.site.NodeClosed()
	case moved || outage.Is(err):
		n.reload()
	}
}

func (n *Nodes) linkChanged(node *redis.Client, state tracking.State, cause error) {
	addr := n.site.Topology.Addr(node)
	n.onlyReplica.Store(state == tracking.Replica && !n.site.Topology.Sharded())
	switch state {
	case tracking.Up:
		n.site.Log(slog.LevelInfo, "tracking is up", "node", addr)
		return
	case tracking.Replica:
		n.site.Log(slog.LevelError, "not caching: MaxStale needs a primary, and this node is a replica", "node", addr)
	default:
		n.site.Log(slog.LevelWarn, "tracking is "+string(state)+"; only MaxStale bounds staleness", "node", addr, "error", cause)
	}
	n.reload()
}
