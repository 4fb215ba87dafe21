// Package localcache is an in-process cache with a byte budget, deadlines, and
// invalidation that wins every race with a fill.
//
// A fill takes a [Ticket] from the [Key], fetches, and puts the result into a
// [Slot]. Ristretto decides which slots may hold something. The caller passes
// the time in, as a positive duration since any fixed moment.
package localcache

import (
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
)

// Cache is the budget that slots share. It is safe for concurrent use.
type Cache[V any] struct {
	lastID                    atomic.Uint64
	bytes, entries, evictions atomic.Int64

	mu     sync.RWMutex // ristretto's Close must not overlap its other methods
	policy *ristretto.Cache[uint64, *room[V]]
}

// Stats describes a Cache.
type Stats struct {
	Bytes, Entries int64
	// Evictions counts the entries that were removed or refused for lack of room.
	Evictions int64
}

// New returns a cache of at most maxBytes that is tuned for about that many slots.
func New[V any](maxBytes int64, slots int) (*Cache[V], error) {
	c := &Cache[V]{}
	evicted := func(*ristretto.Item[*room[V]]) { c.evictions.Add(1) }
	var err error
	c.policy, err = ristretto.NewCache(&ristretto.Config[uint64, *room[V]]{
		NumCounters: 10 * int64(slots), MaxCost: maxBytes, BufferItems: 64, IgnoreInternalCost: true,
		OnEvict: evicted, OnReject: evicted, OnExit: c.vacate,
	})
	if err != nil {
		return nil, fmt.Errorf("localcache: %w", err)
	}
	return c, nil
}

// Put stores e, which takes that many bytes, unless the slot holds the result of
// a later fetch. It reports false if there is no room. It may wait for
// ristretto's goroutine, so it belongs off the path of a hit.
func (c *Cache[V]) Put(s *Slot[V], e *Entry[V], bytes int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.entry(); old != nil && old.Ticket.sent > e.Ticket.sent {
		return true
	}
	bytes = roundUp(bytes)
	r := s.room.Load()
	if r == nil || r.bytes != bytes || r.gone.Load() {
		r = c.reserve(s, bytes)
		s.room.Store(r)
	}
	r.entry.Store(e)
	// vacate writes in the opposite order, so a lost room never keeps an entry.
	if r.gone.Load() {
		r.entry.Store(nil)
		return false
	}
	return true
}

// roundUp adds at most an eighth, so that a value of about the same size fits
// the room of the one before.
func roundUp(bytes int64) int64 {
	step := int64(1) << max(bits.Len64(uint64(bytes))-4, 0)
	return max((bytes+step-1)/step*step, 1)
}

// reserve deletes before it sets, because ristretto evicts nothing when an
// update makes an item grow.
func (c *Cache[V]) reserve(s *Slot[V], bytes int64) *room[V] {
	r := &room[V]{bytes: bytes}
	c.bytes.Add(bytes)
	c.entries.Add(1)
	c.mu.RLock()
	defer c.mu.RUnlock()
	id := c.id(s)
	c.policy.Del(id)
	if !c.policy.Set(id, r, bytes) {
		c.vacate(r)
	}
	c.policy.Wait()
	return r
}

func (c *Cache[V]) vacate(r *room[V]) {
	if r != nil && !r.gone.Swap(true) {
		r.entry.Store(nil)
		c.bytes.Add(-r.bytes)
		c.entries.Add(-1)
	}
}

func (c *Cache[V]) id(s *Slot[V]) uint64 {
	if s.id.Load() == 0 {
		s.id.CompareAndSwap(0, c.lastID.Add(1))
	}
	return s.id.Load()
}

// Drop empties the slot and frees its share of the budget.
func (c *Cache[V]) Drop(s *Slot[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.room.Swap(nil); r != nil {
		c.mu.RLock()
		defer c.mu.RUnlock()
		c.policy.Del(c.id(s))
		c.vacate(r)
	}
}

// Touch reports demand for the slot, which Get does not. When room is short,
// the slots with the most touches of late get it.
func (c *Cache[V]) Touch(s *Slot[V], times int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for range times {
		c.policy.Get(c.id(s))
	}
}

// Stats returns the current figures.
func (c *Cache[V]) Stats() Stats {
	return Stats{Bytes: c.bytes.Load(), Entries: c.entries.Load(), Evictions: c.evictions.Load()}
}

// Close empties all slots and stops the cache's goroutines. Later Puts fail.
func (c *Cache[V]) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy.Close()
}
