// Package attach knows where the hook sits in a client, whether it may serve from
// there, and how its own commands leave.
package attach

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/topology"
)

const (
	// addedWithin is how long the hook waits for AddHook before it complains.
	addedWithin = time.Second
	// blindPause is how long the hook does not serve after a write whose keys it
	// could not see. Fills would be wasted while there are more.
	blindPause = 300 * time.Millisecond
)

// Mode is what the hook does with a command.
type Mode int32

// In each mode but Closed, the hook counts and invalidates.
const (
	Counting  Mode = iota
	Observing      // it also works out what it would have served
	Serving
	Closed
)

// Reason is why the hook does not serve.
type Reason struct{ Label, Text string }

// These last for good.
var (
	NodeHookRewrites = &Reason{"node_hook_rewrites", "a hook on a node's client rewrites keys"}
	clientClosed     = &Reason{"client_closed", "the client is closed"}
	builtInCache     = &Reason{"builtin_cache", "go-redis's own client-side cache is on"}
	connectionState  = &Reason{"connection_state", "MULTI, WATCH or SELECT was left in force on a pooled connection; use Watch, TxPipeline, Conn or OnConnect"}
	hookPanicked     = &Reason{"hook_panicked", "another hook panicked on a command of Heatsink's own, whose context has no values"}
	tooManyHooks     = &Reason{"hook_follows", "other hooks keep being added after Heatsink, or the client has a second Heatsink hook"}
)

// These can end.
var (
	notAdded    = &Reason{"not_added", "the hook has not been added to the client that New was given: call AddHook"}
	blindWrites = &Reason{"hook_follows", "writes pass a later hook, which could rewrite their keys; add Heatsink last, before making clones and Conns"}
)

// Log takes a line for the user's Logger. It does not block.
type Log func(level slog.Level, message string, attrs ...any)

// Owner is the rest of the hook.
type Owner struct {
	// Root handles the client's commands, and Node those of a sharded client's nodes.
	Root, Node Handler
	// MissedWrites says that any key may have changed unseen.
	MissedWrites func()
	// Dialed says that a failover client has connected to that address.
	Dialed func(remote string)
}

// Site is the hook's place in one client and its nodes. It is safe for concurrent use.
type Site struct {
	Topology *topology.Topology
	Log      Log

	mode      atomic.Int32
	hookOrder atomic.Int64
	panicked  atomic.Bool
	ctx       context.Context
	stop      context.CancelFunc
	owner     Owner
	root      *post
	madeAt    time.Duration

	nodesMu     sync.RWMutex
	nodes       map[weak.Pointer[redis.Client]]*post
	goneBatches int64 // of nodes that are no more

	mu          sync.Mutex // orders changes of mode; nothing is locked under it
	observeOnly bool
	halt        *Reason
	blindAt     time.Duration // of the latest such write; 0 once the pause is over
	logged      map[*Reason]bool
}

// New returns a Site, which needs Bind before anything else.
func New(t *topology.Topology, log Log) *Site {
	s := &Site{Topology: t, Log: log, madeAt: clock.Now(), nodes: map[weak.Pointer[redis.Client]]*post{}, logged: map[*Reason]bool{}}
	s.ctx, s.stop = context.WithCancel(s.Mark(context.Background(), s))
	return s
}

// Bind returns the redis.Hook that the user is to add to the client.
func (s *Site) Bind(owner Owner) redis.Hook {
	s.owner = owner
	s.root = &post{site: s, handler: owner.Root, client: s.Topology.Client}
	if single, ok := s.Topology.Client().(*redis.Client); ok {
		s.root.serveNode(single)
	}
	s.root.last.Store(&seat{post: s.root})
	if s.Topology.BuiltInCache() {
		s.Halt(builtInCache)
	}
	return s.root.last.Load()
}

// Mode returns the mode for the client's own commands.
func (s *Site) Mode() Mode { return Mode(s.mode.Load()) }

// HookOrder changes whenever another hook may have been added.
func (s *Site) HookOrder() int64 { return s.hookOrder.Load() }

func (s *Site) hooksChanged() {
	s.hookOrder.Add(1)
	s.owner.MissedWrites()
}

// change runs do under the lock, and then works out the mode.
func (s *Site) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	mode := Serving
	switch {
	case s.ctx.Err() != nil:
		mode = Closed
	case s.halt != nil || s.blindAt != 0 || s.root.own.Load() == nil:
		mode = Counting
	case s.observeOnly:
		mode = Observing
	}
	s.mode.Store(int32(mode))
}

func (s *Site) logOnce(why *Reason) {
	if !s.logged[why] {
		s.logged[why] = true
		s.Log(slog.LevelWarn, "only counting, not serving", "reason", why.Text)
	}
}

// Halt ends serving for good.
func (s *Site) Halt(why *Reason) {
	s.change(func() {
		if s.halt == nil {
			s.halt = why
			s.logOnce(why)
		}
	})
}

// NodeClosed says that a node from Primary answers with redis.ErrClosed.
func (s *Site) NodeClosed() {
	if !s.Topology.Sharded() {
		s.Halt(clientClosed)
	}
	s.owner.MissedWrites()
}

// SetObserveOnly switches between Serving and Observing.
func (s *Site) SetObserveOnly(on bool) { s.change(func() { s.observeOnly = on }) }

// Close ends Context, and leaves the mode Closed.
func (s *Site) Close() { s.change(s.stop) }

func (s *Site) wroteBlindly() { s.change(func() { s.blindAt = clock.Now() }) }

// Restraints returns what keeps the hook from serving.
func (s *Site) Restraints() (why *Reason, observeOnly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.halt != nil:
		why = s.halt
	case s.blindAt != 0:
		why = blindWrites
	case s.root.own.Load() == nil && (s.root.last.Load().process.Load() == nil || s.root.absent.Load()):
		why = notAdded
	}
	return why, s.observeOnly
}

// Tick does what is due. Call it at least ten times a second.
func (s *Site) Tick(now time.Duration) {
	settled := now-s.madeAt >= addedWithin
	for _, p := range append(s.nodePosts(), s.root) {
		if p.probeDue.Load() || settled && p.own.Load() == nil && p.probedAt.Load() == 0 {
			p.probeSoon(context.Background())
		}
	}
	why, _ := s.Restraints()
	s.mu.Lock()
	blindAt := s.blindAt
	if settled && (why == notAdded || why == blindWrites) {
		s.logOnce(why)
	}
	s.mu.Unlock()
	if blindAt != 0 && now-blindAt >= blindPause {
		s.owner.MissedWrites()
		s.change(func() {
			if s.blindAt == blindAt {
				s.blindAt = 0
			}
		})
	}
}
