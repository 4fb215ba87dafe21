package localcache

import (
	"sync"
	"sync/atomic"
	"time"
)

// Entry is a cached value. It must not be changed once it is stored.
type Entry[V any] struct {
	Value V
	// FreshUntil ends the entry for Get, and StaleUntil for Stale.
	FreshUntil, StaleUntil time.Duration
	// Ticket is that of the fetch that read Value.
	Ticket Ticket
}

// Slot holds at most one entry. The caller keeps it, so that a hit needs no
// look-up. The zero value is empty, and safe for concurrent use.
type Slot[V any] struct {
	room atomic.Pointer[room[V]]
	id   atomic.Uint64 // its key in ristretto; 0 until it is first needed

	mu sync.Mutex // orders Put and Drop
}

// room is a share of the budget. It is what ristretto holds, so nothing that
// ristretto reorders or brings back can be a value.
type room[V any] struct {
	bytes int64
	entry atomic.Pointer[Entry[V]]
	gone  atomic.Bool
}

func (s *Slot[V]) entry() *Entry[V] {
	if r := s.room.Load(); r != nil {
		return r.entry.Load()
	}
	return nil
}

// Get returns the entry if it is fresh and its ticket holds, and otherwise nil.
// It writes nothing and takes no lock.
func (s *Slot[V]) Get(k *Key, now time.Duration) *Entry[V] {
	if e := s.entry(); e != nil && now < e.FreshUntil && k.Honors(e.Ticket, now) {
		return e
	}
	return nil
}

// Stale returns the entry, fresh or not, until its StaleUntil and unless the key
// is known to have changed. Otherwise it returns nil.
func (s *Slot[V]) Stale(k *Key, now time.Duration) *Entry[V] {
	e := s.entry()
	if e != nil && now < e.StaleUntil && !k.Changing() && k.version.Load()/oneChange == e.Ticket.version/oneChange {
		return e
	}
	return nil
}
