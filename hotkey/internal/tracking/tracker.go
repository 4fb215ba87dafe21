// Package tracking learns of changes to keys through CLIENT TRACKING, over one
// connection to each node.
package tracking

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

// State is the health of a link.
type State string

// The states of a link.
const (
	Connecting State = "connecting"
	Up         State = "up"
	Down       State = "down"
	Refused    State = "refused" // the server, a proxy or an ACL does not allow tracking
	Replica    State = "replica" // the node is no primary
	Stopped    State = "stopped"
)

// idleSweeps is how many calls of Sweep a link without watches survives.
const idleSweeps = 240

// Listener hears about one key. Its methods run under the Tracker's lock, so
// they must be quick and must not call the Tracker.
type Listener interface {
	// Armed says that the next change will be reported. Earlier ones may have
	// been missed.
	Armed()
	// Changed says that the key has changed. It takes another Arm to hear more.
	Changed()
	// Lost says that an armed watch will report nothing after all.
	Lost()
}

// Watch is the wish to hear about one key. Set its fields once, before use.
type Watch struct {
	Key      string
	Listener Listener

	// Guarded by the Tracker's lock.
	link      *link
	pending   *registration
	armed     bool
	refused   bool
	cancelled bool
}

func (w *Watch) fire() {
	w.armed = false
	w.Listener.Changed()
}

func (w *Watch) disarm() {
	if w.armed {
		w.Listener.Lost()
	}
	w.armed, w.pending = false, nil
	w.setRefused(false)
}

func (w *Watch) setRefused(refused bool) {
	switch {
	case refused && !w.refused:
		w.link.refusals++
	case w.refused && !refused:
		w.link.refusals--
	}
	w.refused = refused
}

func (w *Watch) detach() {
	w.disarm()
	if w.link != nil && w.link.watches[w.Key] == w {
		delete(w.link.watches, w.Key)
	}
	w.link = nil
}

// Events are a Tracker's reports about its links. They run on a link's
// goroutine, under no lock.
type Events struct {
	StateChanged func(node *redis.Client, state State, cause error)
	// Moved says that a node has disowned a key's slot.
	Moved func()
}

// Tracker keeps the links. It is safe for concurrent use.
type Tracker struct {
	events  Events
	running sync.WaitGroup

	mu    sync.Mutex
	links map[*redis.Client]*link // nil once closed
}

// New returns a Tracker, which opens no connection until a key is armed.
func New(events Events) *Tracker {
	return &Tracker{events: events, links: map[*redis.Client]*link{}}
}

// Arm has node report the next change of the key, now or as soon as its link is
// up. It does not block. If it has to ask the server, the channel is closed when
// that has worked or failed; otherwise it is nil.
func (t *Tracker) Arm(w *Watch, node *redis.Client) (<-chan struct{}, State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.links == nil || w.cancelled {
		return nil, Stopped
	}
	l := t.links[node]
	if l == nil {
		l = t.open(node)
	}
	if w.link != l {
		w.detach()
		w.link, l.watches[w.Key] = l, w
	}
	if l.state != Up || w.armed {
		return nil, l.state
	}
	if w.pending == nil {
		l.register(w)
	}
	return w.pending.done, Up
}

func (t *Tracker) open(node *redis.Client) *link {
	ctx, stop := context.WithCancel(context.Background())
	l := &link{
		tracker: t, node: node, stop: stop, wake: make(chan struct{}, 1), redial: make(chan struct{}, 1),
		state: Connecting, watches: map[string]*Watch{},
	}
	t.links[node] = l
	t.running.Go(func() { l.run(ctx) })
	return l
}

// Node returns the node that the watch was last armed on, or nil.
func (t *Tracker) Node(w *Watch) *redis.Client {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.link == nil {
		return nil
	}
	return w.link.node
}

// Release ends a watch until it is armed again.
func (t *Tracker) Release(w *Watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.detach()
}

// Cancel ends a watch for good.
func (t *Tracker) Cancel(w *Watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.armed, w.cancelled = false, true
	w.detach()
}

// Redial reconnects the links that do not lead to that address.
func (t *Tracker) Redial(remote string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		if l.hangUp != nil && l.remote != remote {
			l.hangUp(errRedial)
			signal(l.redial)
		}
	}
}

// States returns the state of each link that has watches.
func (t *Tracker) States() map[*redis.Client]State {
	t.mu.Lock()
	defer t.mu.Unlock()
	states := map[*redis.Client]State{}
	for node, l := range t.links {
		if len(l.watches) > 0 {
			states[node] = l.health()
		}
	}
	return states
}

// Sweep closes links that have long been idle. Call it four times a second.
func (t *Tracker) Sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		if l.idle++; len(l.watches) > 0 {
			l.idle = 0
		} else if l.idle > idleSweeps {
			t.shut(l)
		}
	}
}

// Drop closes the link to a node, and detaches its watches.
func (t *Tracker) Drop(node *redis.Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.links[node]; l != nil {
		t.shut(l)
	}
}

func (t *Tracker) shut(l *link) {
	l.stop()
	l.reset(Stopped)
	for _, w := range l.watches {
		w.detach()
	}
	delete(t.links, l.node)
}

// Close closes all links and waits for their goroutines.
func (t *Tracker) Close() {
	t.mu.Lock()
	for _, l := range t.links {
		t.shut(l)
	}
	t.links = nil
	t.mu.Unlock()
	t.running.Wait()
}
