package cache

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
	"github.com/heatsink/heatsink/hotkey/internal/origin"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/localcache"
)

const (
	// Measured bytes of a Read with its fill and entry, and of each argument.
	readOverhead, argumentOverhead = 720, 48
	// maxUses bounds the writes to a Read between two sweeps.
	maxUses = 63
)

// Read is one kind of read of a key, with a place for its reply.
type Read struct {
	slot localcache.Slot[value]
	uses atomic.Uint32 // since the last sweep
	key  *Key

	origin.Read
	hash     uint64
	overhead int32
	dropped  atomic.Bool

	missedAt  atomic.Int64
	lastBytes atomic.Int64 // of the latest reply, while that finds no room
	filling   atomic.Int32
	fill      atomic.Pointer[fill] // the latest
	imagined  atomic.Pointer[imaginedEntry]
}

func (r *Read) use() *Read {
	if r != nil && r.uses.Load() < maxUses {
		r.uses.Add(1)
	}
	return r
}

// Get returns the Read of a plain GET, or nil if there is none yet.
func (k *Key) Get() *Read { return k.get.Load().use() }

// Find returns the Read with that signature, or nil. The key's rule must have MaxStale.
func (k *Key) Find(signature []byte) *Read {
	text := unsafe.String(unsafe.SliceData(signature), len(signature))
	return k.cache.storage.Load().index.Find(k.hash(signature), text).use()
}

func (k *Key) hash(signature []byte) uint64 { return maphash.Bytes(k.cache.seed, signature) + k.salt }

// Add follows a Find that failed. It returns the Read, or why there is none. One
// with arguments after the key is kept only if it comes again soon, so that
// one-off reads cause no fills.
func (k *Key) Add(signature []byte, arguments int, isGet bool, template func() reply.Template, now time.Duration) (*Read, obstacle.Obstacle) {
	c, hash := k.cache, k.hash(signature)
	switch {
	case arguments == 0:
		c.mu.Lock()
	case !k.cameBefore(hash, now):
		return nil, obstacle.ReadRarely
	case !c.mu.TryLock(): // a sweep may take a while
		return nil, obstacle.None
	}
	defer c.mu.Unlock()
	if r := k.Find(signature); r != nil || k.retired.Load() {
		return r, obstacle.None
	}
	if arguments > 0 && c.crowded() { // MaxKeys bounds the others
		return nil, obstacle.TooManyReads
	}
	kept, made := string(signature), template()
	r := c.storage.Load().index.Add(hash, kept, func(r *Read) {
		r.key, r.hash, r.Signature, r.Template = k, hash, kept, made
		r.overhead = int32(readOverhead + argumentOverhead*arguments + 9*len(kept)/4)
	})
	k.reads, c.reads, c.readBytes = append(k.reads, r), c.reads+1, c.readBytes+int64(r.overhead)
	if isGet {
		k.get.Store(r)
	}
	return r.use(), obstacle.None
}

// cameBefore reports whether a read has come earlier in this period, which is as
// long as its entry would be of use.
func (k *Key) cameBefore(hash uint64, now time.Duration) bool {
	rule, seen := k.rule.Load(), k.cache.storage.Load().seen
	hash = maphash.Comparable(k.cache.seed, [2]uint64{hash, uint64(now / max(rule.MaxStale+rule.StaleIfError, 1))})
	again := seen.Add(hash, 1) > 1
	if again {
		seen.Forget(hash)
	}
	return again
}

// Sweep drops the reads that hold nothing and are not in use, and reports the
// demand for the others. Call it once a second, with the key's reads a second.
func (k *Key) Sweep(now time.Duration, rate float64) {
	if !k.cache.Opened() {
		return
	}
	type demand struct {
		read *Read
		uses int
	}
	var used []demand
	busy := 0 // the reads whose uses are past counting
	k.dropReads(func(r *Read) bool {
		uses, holding := min(int(r.uses.Swap(0)), maxUses), r.slot.Stale(&k.coherence, now) != nil
		if !holding && (uses == 0 || r.lastBytes.Load() > 0 && r != k.get.Load() && k.cache.crowded()) {
			return true
		}
		if uses > 0 {
			used, busy = append(used, demand{r, uses}), busy+uses/maxUses
		}
		return false
	})
	for _, d := range used {
		if d.uses == maxUses {
			d.uses = max(int(rate)/busy, maxUses)
		}
		k.cache.storage.Load().entries.Touch(&d.read.slot, min(1+bits.Len(uint(d.uses/8)), 12))
	}
}

// dropReads calls drop under the cache's lock.
func (k *Key) dropReads(drop func(*Read) bool) {
	c, s := k.cache, k.cache.storage.Load()
	var dropped []*Read
	c.mu.Lock()
	k.reads = slices.DeleteFunc(k.reads, func(r *Read) bool {
		if !drop(r) {
			return false
		}
		r.dropped.Store(true)
		s.index.Remove(r.hash, r)
		k.get.CompareAndSwap(r, nil)
		dropped, c.reads, c.readBytes = append(dropped, r), c.reads-1, c.readBytes-int64(r.overhead)
		return true
	})
	if len(k.reads) < cap(k.reads)/4 {
		k.reads = slices.Clone(k.reads)
	}
	c.mu.Unlock()
	for _, r := range dropped {
		s.entries.Drop(&r.slot)
	}
}
