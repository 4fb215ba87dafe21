package localcache

import (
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
// look-up. The zero value is empty, and safe for concurrent use. A slot belongs
// to one Cache, which refers to it until it is emptied.
type Slot[V any] struct {
	entry atomic.Pointer[Entry[V]]

	// The Cache's lock guards the rest.
	demand   demand
	bytes    int64  // its share of the budget; 0 if it has none
	id       uint64 // its key in ristretto
	reported uint8  // the Gets of id that ristretto has counted
}

// Get returns the entry if it is fresh and its ticket holds, and otherwise nil.
// It writes nothing and takes no lock.
func (s *Slot[V]) Get(k *Key, now time.Duration) *Entry[V] {
	if e := s.entry.Load(); e != nil && now < e.FreshUntil && k.Honors(e.Ticket, now) {
		return e
	}
	return nil
}

// Stale returns the entry, fresh or not, until its StaleUntil and unless the key
// is known to have changed. Otherwise it returns nil.
func (s *Slot[V]) Stale(k *Key, now time.Duration) *Entry[V] {
	e := s.entry.Load()
	if e != nil && now < e.StaleUntil && !k.Changing() && k.version.Load()/oneChange == e.Ticket.version/oneChange {
		return e
	}
	return nil
}
