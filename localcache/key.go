package localcache

import (
	"sync"
	"sync/atomic"
	"time"
)

// A version counts a key's changes in its high half and doubts in its low half.
const (
	oneDoubt  = 1
	oneChange = 1 << 32
)

// Key is the coherence state of one key at the source, shared by all Slots that
// hold something read from it. The zero value is ready, and safe for concurrent
// use.
type Key struct {
	version atomic.Uint64
	dropAt  atomic.Int64 // when a postponed invalidation is due; 0 if none is

	mu       sync.Mutex
	nextDrop time.Duration // the earliest time for Changed to drop entries again
}

// Ticket dates a fetch. What is stored with it is void if the key was
// invalidated at any time after Begin, whether before or after the Put.
type Ticket struct {
	version uint64
	sent    time.Duration
}

// Begin returns the ticket for a fetch that is about to be sent.
func (k *Key) Begin(now time.Duration) Ticket {
	if k.due(now) {
		k.mu.Lock()
		k.dropIfDue(now)
		k.mu.Unlock()
	}
	return Ticket{version: k.version.Load(), sent: now}
}

// Honors reports whether nothing has voided the ticket.
func (k *Key) Honors(t Ticket, now time.Duration) bool {
	// dropIfDue writes in the opposite order, so one of the two checks sees it.
	return !k.due(now) && k.version.Load() == t.version
}

// Invalidate voids all entries and tickets at once.
func (k *Key) Invalidate() { k.version.Add(oneChange) }

// Doubt voids all entries and tickets for Get, but leaves them to Stale: the key
// is not known to have changed.
func (k *Key) Doubt() { k.version.Add(oneDoubt) }

// Changed is Invalidate, but takes effect at most once an interval, so that a key
// that changes all the time stays cached. The first change takes effect at once.
func (k *Key) Changed(now, interval time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropIfDue(now)
	switch {
	case k.Changing():
	case now >= k.nextDrop:
		k.Invalidate()
		k.nextDrop = now + interval
	default:
		k.dropAt.Store(int64(k.nextDrop))
		k.nextDrop += interval
	}
}

// Changing reports whether Changed has postponed an invalidation.
func (k *Key) Changing() bool { return k.dropAt.Load() != 0 }

func (k *Key) due(now time.Duration) bool {
	at := k.dropAt.Load()
	return at != 0 && int64(now) >= at
}

func (k *Key) dropIfDue(now time.Duration) {
	if k.due(now) {
		k.Invalidate()
		k.dropAt.Store(0)
	}
}
