// Package sharedread lets concurrent identical reads share fetches without any
// of them getting an older answer than its own fetch would have.
//
// A caller that finds enough fetches in flight waits, with others, for the next
// one. It never takes the result of a fetch that was sent before it came.
package sharedread

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// MaxInFlight is how many fetches of a read may be in flight before callers wait.
	MaxInFlight = 2
	// Patience is how long a batch waits for its turn.
	Patience = 10 * time.Millisecond

	// A fetch that takes this long may be on a dead connection, which plain
	// go-redis would have inflicted on one caller only. Another fetch follows it.
	overdue      = 100 * time.Millisecond
	maxFollowUps = 2

	maxLanes = 64
)

// Fetch does a read on behalf of others, and reports whether its result may be
// shared. It runs on a goroutine of its own, so no caller can cancel it. The
// deadline is the last of its callers', or zero if one of them has none.
type Fetch[V any] func(deadline time.Time) (V, bool)

// Group holds the reads in flight for one key. The zero value is ready, and
// safe for concurrent use.
type Group[V any] struct {
	mu    sync.Mutex
	lanes []*lane[V]
}

// lane is one kind of read, for as long as a fetch of it is in flight.
type lane[V any] struct {
	group    *Group[V]
	id       string
	fetch    Fetch[V]
	inFlight int
	next     *batch[V]   // gathers callers
	sent     []*batch[V] // unanswered, oldest first
}

type batch[V any] struct {
	done      chan struct{}
	timer     *time.Timer
	followUps int
	waiting   int
	deadline  time.Time
	claimed   atomic.Bool

	value V
	ok    bool
}

// Turn is one caller's place. The zero Turn leads.
type Turn[V any] struct {
	lane  *lane[V]
	batch *batch[V]
}

// Enter takes a place for the read with that id. The caller must then do its own
// fetch and call Leave if the turn Leads, and otherwise Wait. newFetch is called,
// under a lock, when a first caller has to wait.
func (g *Group[V]) Enter(ctx context.Context, id []byte, newFetch func() Fetch[V]) Turn[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.IndexFunc(g.lanes, func(l *lane[V]) bool { return l.id == string(id) })
	if i < 0 {
		if i = len(g.lanes); i == maxLanes {
			return Turn[V]{}
		}
		g.lanes = append(g.lanes, &lane[V]{group: g, id: string(id)})
	}
	l := g.lanes[i]
	if l.inFlight < MaxInFlight {
		l.inFlight++
		return Turn[V]{lane: l}
	}
	if l.fetch == nil {
		l.fetch = newFetch()
	}
	deadline, _ := ctx.Deadline()
	if l.next == nil {
		l.gather(deadline)
	} else if b := l.next; deadline.IsZero() || !b.deadline.IsZero() && deadline.After(b.deadline) {
		b.deadline = deadline
	}
	l.next.waiting++
	return Turn[V]{lane: l, batch: l.next}
}

// Leads reports whether the caller is to fetch for itself.
func (t Turn[V]) Leads() bool { return t.batch == nil }

// Leave ends a leading turn.
func (t Turn[V]) Leave() {
	if t.lane != nil {
		t.lane.group.mu.Lock()
		defer t.lane.group.mu.Unlock()
		t.lane.release()
	}
}

// Wait returns the shared result, which the caller must not change, or nil if
// there is none or ctx ends first. Of the callers that a fetch was sent for, one
// is told that it was the first.
func (t Turn[V]) Wait(ctx context.Context) (value *V, first bool) {
	b := t.batch
	if cancelled := ctx.Done(); cancelled == nil {
		<-b.done
	} else {
		select {
		case <-b.done:
		case <-cancelled:
			t.lane.group.mu.Lock()
			defer t.lane.group.mu.Unlock()
			b.waiting--
			return nil, false
		}
	}
	if !b.ok {
		return nil, false
	}
	return &b.value, !b.claimed.Load() && !b.claimed.Swap(true)
}

func (l *lane[V]) gather(deadline time.Time) {
	b := &batch[V]{done: make(chan struct{}), deadline: deadline}
	l.next = b
	b.timer = l.after(Patience, func() {
		if l.next == b {
			l.send()
		}
	})
}

func (l *lane[V]) after(d time.Duration, locked func()) *time.Timer {
	return time.AfterFunc(d, func() {
		l.group.mu.Lock()
		defer l.group.mu.Unlock()
		locked()
	})
}

// send closes the gathering batch before its fetch starts. That order is what
// makes the result exact.
func (l *lane[V]) send() {
	b := l.next
	l.next = nil
	b.timer.Stop()
	if !awaited(b) && !slices.ContainsFunc(l.sent, awaited) {
		return
	}
	l.sent = append(l.sent, b)
	l.inFlight++
	b.timer = l.after(overdue<<b.followUps, func() {
		if newest := len(l.sent) > 0 && l.sent[len(l.sent)-1] == b; newest && l.next == nil && b.followUps < maxFollowUps {
			l.gather(b.deadline)
			l.next.followUps = b.followUps + 1
		}
	})
	go func() {
		value, ok := l.fetch(b.deadline)
		l.finish(b, value, ok)
	}()
}

func awaited[V any](b *batch[V]) bool { return b.waiting > 0 }

// finish answers b and, with a good result, all batches before it: their
// callers came earlier still.
func (l *lane[V]) finish(b *batch[V], value V, ok bool) {
	l.group.mu.Lock()
	var answered []*batch[V]
	if last := slices.Index(l.sent, b); last >= 0 {
		first := last
		if ok {
			first = 0
		}
		answered = slices.Clone(l.sent[first : last+1])
		l.sent = slices.Delete(l.sent, first, last+1)
	}
	l.release()
	l.group.mu.Unlock()

	for _, b := range answered {
		b.timer.Stop()
		b.value, b.ok = value, ok
		close(b.done)
	}
}

func (l *lane[V]) release() {
	l.inFlight--
	if l.next != nil && l.inFlight < MaxInFlight {
		l.send()
	}
	if l.inFlight == 0 {
		l.group.lanes = slices.DeleteFunc(l.group.lanes, func(other *lane[V]) bool { return other == l })
	}
}
