// Package localcache is an in-process cache with a byte budget, deadlines, and
// invalidation that wins every race with a fill.
//
// A fill takes a [Ticket] from the [Key], fetches, and puts the result into a
// [Slot]. When room is short, the slots most in demand keep theirs. For
// deadlines, the caller passes the time in, as a positive duration since any
// fixed moment.
package localcache

import (
	"container/heap"
	"errors"
	"sync"
	"time"
)

// Cache is the budget that slots share. It is safe for concurrent use.
type Cache[V any] struct {
	maxBytes int64
	started  time.Time

	mu               sync.Mutex
	filled           byDemand[V]
	bytes, evictions int64
	puts             uint64
	closed           bool
}

// Stats describes a Cache.
type Stats struct {
	Bytes, Entries int64
	// Evictions counts the entries that were removed or refused for lack of room.
	Evictions int64
}

// New returns a cache of at most maxBytes. It expects about that many slots, and
// works with any number.
func New[V any](maxBytes int64, slots int) (*Cache[V], error) {
	if maxBytes <= 0 || slots <= 0 {
		return nil, errors.New("localcache: maxBytes and slots must be positive")
	}
	return &Cache[V]{maxBytes: maxBytes, started: time.Now(), filled: make(byDemand[V], 0, slots)}, nil
}

// Put stores e, which takes that many bytes, unless the slot holds the result of
// a later fetch. If there is no room, it empties the slot and reports false. It
// takes the cache's lock, so it belongs off the path of a hit.
func (c *Cache[V]) Put(s *Slot[V], e *Entry[V], bytes int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	if old := s.entry.Load(); old != nil && old.Ticket.sent > e.Ticket.sent {
		return true
	}
	c.release(s) // the old entry goes on answering meanwhile
	bytes = max(bytes, 1)
	if !c.makeRoom(s, bytes) {
		s.entry.Store(nil)
		c.evictions++
		return false
	}
	c.puts++
	s.lastPut, s.bytes = c.puts, bytes
	c.hold(s)
	s.entry.Store(e)
	return true
}

// makeRoom evicts the slots least in demand, but only if that frees enough.
func (c *Cache[V]) makeRoom(s *Slot[V], bytes int64) bool {
	if bytes > c.maxBytes {
		return false
	}
	var victims []*Slot[V]
	for bytes > c.maxBytes-c.bytes {
		weakest := c.filled[0]
		if !s.demand.displaces(weakest.demand) {
			for _, spared := range victims {
				c.hold(spared)
			}
			return false
		}
		c.release(weakest)
		victims = append(victims, weakest)
	}
	for _, victim := range victims {
		victim.entry.Store(nil)
	}
	c.evictions += int64(len(victims))
	return true
}

func (c *Cache[V]) hold(s *Slot[V]) {
	heap.Push(&c.filled, s)
	c.bytes += s.bytes
}

func (c *Cache[V]) release(s *Slot[V]) {
	if c.filled.has(s) {
		heap.Remove(&c.filled, s.position)
		c.bytes -= s.bytes
	}
}

// Drop empties the slot and frees its share of the budget.
func (c *Cache[V]) Drop(s *Slot[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(s)
	s.entry.Store(nil)
}

// Touch reports demand for the slot, which Get does not. When room is short,
// the slots with the most touches of late get it: a touch counts half after five
// seconds. An empty slot can be touched too. Touch takes the cache's lock, so
// report many reads in one call.
func (c *Cache[V]) Touch(s *Slot[V], times int) {
	if times <= 0 {
		return
	}
	age := time.Since(c.started)
	c.mu.Lock()
	defer c.mu.Unlock()
	s.demand = s.demand.plus(times, age)
	if c.filled.has(s) {
		heap.Fix(&c.filled, s.position)
	}
}

// Stats returns the current figures.
func (c *Cache[V]) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Stats{Bytes: c.bytes, Entries: int64(len(c.filled)), Evictions: c.evictions}
}

// Close empties all slots. Later Puts fail.
func (c *Cache[V]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.filled {
		s.entry.Store(nil)
	}
	c.filled, c.bytes, c.closed = nil, 0, true
}
