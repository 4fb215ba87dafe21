package detect

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/rules"
	"github.com/heatsink/heatsink/internal/stripe"
	"github.com/heatsink/heatsink/window"
)

// The default thresholds, a second.
const (
	DefaultRequests = 100
	DefaultBytes    = 10 << 20
)

// Traffic is what a window counts. Absorbed requests did not reach the key's
// node; absorbable ones would not have, but for ObserveOnly.
type Traffic struct {
	Reads, Writes        uint32
	Absorbed, Absorbable uint32
	Bytes, AbsorbedBytes float32
}

// Plus returns the sum.
func (t Traffic) Plus(u Traffic) Traffic {
	return Traffic{
		t.Reads + u.Reads, t.Writes + u.Writes, t.Absorbed + u.Absorbed, t.Absorbable + u.Absorbable,
		t.Bytes + u.Bytes, t.AbsorbedBytes + u.AbsorbedBytes,
	}
}

// Requests returns the reads and writes.
func (t Traffic) Requests() float64 { return float64(t.Reads) + float64(t.Writes) }

// Heat puts requests and bytes on one scale, at the ratio of their default thresholds.
func Heat(requests, bytes float64) float64 { return max(requests, bytes*DefaultRequests/DefaultBytes) }

// Record is a candidate or a hot key.
type Record[S any] struct {
	hot  atomic.Pointer[Hot[S]]
	rule atomic.Pointer[rules.Rule]
	Name string // for a Long key, its start and a digest
	Long bool   // over MaxKeyBytes

	contending  atomic.Bool // it waits for room among the hot keys
	hash        uint64
	nominatedAt time.Duration

	mu     sync.Mutex
	window window.Ring[Traffic]
	hold   hold
}

// hold keeps a key hot whatever its traffic here.
type hold struct {
	pinnedUntil, fleetUntil time.Duration
	fleetRate               float64
}

// Hot is what a record gains while it is hot.
type Hot[S any] struct {
	*Record[S]
	// Hits counts absorbed reads without a lock. Tally moves them into the window.
	Hits  stripe.Counter
	State S // the Owner's
	Since time.Duration

	warmAt                    time.Duration // belongs to Review
	talliedHits, talliedBytes int64         // guarded by mu
}

// IfHot returns nil for a candidate, and for a nil record.
func (r *Record[S]) IfHot() *Hot[S] {
	if r == nil {
		return nil
	}
	return r.hot.Load()
}

// Rule returns the rule that matches the key.
func (r *Record[S]) Rule() *rules.Rule { return r.rule.Load() }

// add returns the sum of the window.
func (r *Record[S]) add(at time.Duration, t Traffic) Traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.window.Add(at, t)
	return r.window.Sum(at)
}

func (r *Record[S]) changeHold(change func(*hold)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.hold)
}

// tally returns the hits that it has moved into the window.
func (k *Hot[S]) tally(at time.Duration) int64 {
	k.mu.Lock()
	defer k.mu.Unlock()
	totalHits, totalBytes := k.Hits.Total()
	hits, bytes := totalHits-k.talliedHits, float32(totalBytes-k.talliedBytes)
	k.talliedHits, k.talliedBytes = totalHits, totalBytes
	k.window.Add(at, Traffic{Reads: uint32(hits), Absorbed: uint32(hits), Bytes: bytes, AbsorbedBytes: bytes})
	return hits
}

// Reading is a record's window at one time.
type Reading struct {
	Traffic
	Seconds   float64 // that the window covers
	Pinned    bool
	FleetRate float64 // 0 unless the fleet finds the key hot
}

// Read returns the window that ends at now.
func (r *Record[S]) Read(now time.Duration) Reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	read := Reading{Traffic: r.window.Sum(now), Seconds: r.window.Covered(now).Seconds(), Pinned: now < r.hold.pinnedUntil}
	if now < r.hold.fleetUntil {
		read.FleetRate = r.hold.fleetRate
	}
	return read
}

func (r Reading) held() bool { return r.Pinned || r.FleetRate > 0 }

// rank orders keys when more are hot than there is room for.
func (r Reading) rank() float64 {
	if r.Pinned {
		return math.Inf(1)
	}
	return max(Heat(r.Requests(), float64(r.Bytes))/r.Seconds, r.FleetRate)
}
