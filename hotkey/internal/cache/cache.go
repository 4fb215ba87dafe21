// Package cache holds the replies of hot keys: it looks them up, fills them from
// a Source, and voids and frees them.
package cache

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/localcache"
	"github.com/heatsink/heatsink/sketch"
)

// Reads without an entry may take this part of the budget, on top of it.
const (
	emptyFraction = 16
	minEmptyBytes = 64 << 10
)

// Cause is why a key's entries were voided.
type Cause uint8

// The causes.
const (
	OwnWrite Cause = iota
	Tracking
	Flush
	LinkLost
	Topology
	Rules
	uncounted
)

// Config has no defaults.
type Config struct {
	Bytes   int64
	MaxKeys int
	Now     func() time.Duration
}

// Cache is what the keys share. It is safe for concurrent use.
type Cache struct {
	cfg     Config
	ctx     context.Context
	seed    maphash.Seed
	storage atomic.Pointer[storage] // nil until Open

	keys, fills   atomic.Int64
	invalidations [uncounted]atomic.Int64

	mu               sync.Mutex // for changes to the index, and each key's list of reads
	reads, readBytes int64

	retiredMu sync.Mutex
	retired   []*Key
}

type storage struct {
	index   sketch.Index[Read]
	entries *localcache.Cache[value]
	seen    *sketch.Table // of reads that have come once
}

type value struct {
	reply.Reply
	refreshAt time.Duration
}

// New returns a Cache whose fills stop waiting when ctx ends.
func New(ctx context.Context, cfg Config) *Cache {
	return &Cache{cfg: cfg, ctx: ctx, seed: maphash.MakeSeed()}
}

// Open takes the cache's memory, unless it has. It must come before any key has a
// rule with MaxStale, and not beside another Open or Close.
func (c *Cache) Open() error {
	if c.Opened() {
		return nil
	}
	reads := int(min(c.cfg.Bytes/4096, 1<<19))
	entries, err := localcache.New[value](c.cfg.Bytes, max(c.cfg.MaxKeys, reads))
	if err != nil {
		return err
	}
	seen, _ := sketch.NewTable(max(16*reads, 32<<10)) // the size is valid
	c.storage.Store(&storage{sketch.NewIndex[Read](reads), entries, seen})
	return nil
}

// Opened reports whether there may be anything to invalidate.
func (c *Cache) Opened() bool { return c.storage.Load() != nil }

// Close frees all entries, and stops the cache's goroutines.
func (c *Cache) Close() {
	if c.FreeRetired(); c.Opened() {
		c.storage.Load().entries.Close()
	}
}

// FreeRetired frees the entries of keys that have cooled.
func (c *Cache) FreeRetired() {
	c.retiredMu.Lock()
	retired := c.retired
	c.retired = nil
	c.retiredMu.Unlock()
	for _, k := range retired {
		k.dropReads(func(*Read) bool { return true })
	}
}

// crowded reports whether reads without an entry have used up their allowance.
// It needs mu.
func (c *Cache) crowded() bool {
	empty := c.reads - c.storage.Load().entries.Stats().Entries
	return empty > 0 && c.readBytes/c.reads*empty > max(c.cfg.Bytes/emptyFraction, minEmptyBytes)
}

// Stats are a Cache's figures.
type Stats struct {
	localcache.Stats
	Capacity, Fills int64
	Invalidations   [uncounted]int64
}

// Stats returns the current figures.
func (c *Cache) Stats() Stats {
	stats := Stats{Capacity: c.cfg.Bytes, Fills: c.fills.Load()}
	if c.Opened() {
		stats.Stats = c.storage.Load().entries.Stats()
	}
	for why := range stats.Invalidations {
		stats.Invalidations[why] = c.invalidations[why].Load()
	}
	return stats
}
