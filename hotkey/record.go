package hotkey

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/window"
)

// maxKeyBytes is the longest key or argument that is kept whole, and so can be served.
const maxKeyBytes = 1024

// traffic is what a window counts. Absorbed requests did not reach the key's
// node; absorbable ones would not have, but for ObserveOnly.
type traffic struct {
	reads, writes        uint32
	absorbed, absorbable uint32
	bytes, absorbedBytes float32
}

func (t traffic) Plus(u traffic) traffic {
	return traffic{
		t.reads + u.reads, t.writes + u.writes, t.absorbed + u.absorbed, t.absorbable + u.absorbable,
		t.bytes + u.bytes, t.absorbedBytes + u.absorbedBytes,
	}
}

func (t traffic) requests() float64 { return float64(t.reads) + float64(t.writes) }

// heat puts requests and bytes on one scale, at the ratio of their default thresholds.
func heat(requests, bytes float64) float64 {
	return max(requests, bytes*defaultThreshold/defaultByteThreshold)
}

// record is a candidate or a hot key.
type record struct {
	hash uint64
	name string // for a long key, its start and a digest
	next atomic.Pointer[record]
	rule atomic.Pointer[rule]
	hot  atomic.Pointer[hotKey]
	long bool

	contending  atomic.Bool // it waits for room among the hot keys
	nominatedAt time.Duration

	mu     sync.Mutex
	window window.Ring[traffic]
	hold   hold
}

// hold keeps a key hot whatever its traffic here.
type hold struct {
	pinnedUntil, fleetUntil time.Duration
	fleetRate               float64
}

func newRecord(key string, hash uint64, r *rule, span, now time.Duration) *record {
	rec := &record{hash: hash, nominatedAt: now, long: len(key) > maxKeyBytes, window: window.New[traffic](span)}
	if rec.long {
		rec.name = fmt.Sprintf("%s...sha256:%x", key[:64], sha256.Sum256([]byte(key)))
	} else {
		rec.name = strings.Clone(key)
	}
	rec.rule.Store(r)
	return rec
}

// is trusts the hash for long keys, which are only ever counted.
func (r *record) is(key string, hash uint64) bool {
	if r.long {
		return r.hash == hash && len(key) > maxKeyBytes
	}
	return r.hash == hash && r.name == key
}

// ifHot returns nil for a candidate, and for no record at all.
func (r *record) ifHot() *hotKey {
	if r == nil {
		return nil
	}
	return r.hot.Load()
}

// add returns the sum of the window.
func (r *record) add(at time.Duration, t traffic) traffic {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.window.Add(at, t)
	return r.window.Sum(at)
}

// reading is a record at one moment.
type reading struct {
	traffic
	seconds   float64
	pinned    bool
	fleetRate float64 // 0 unless the fleet finds the key hot
}

func (r *record) read(now time.Duration) reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	read := reading{traffic: r.window.Sum(now), seconds: r.window.Covered(now).Seconds(), pinned: now < r.hold.pinnedUntil}
	if now < r.hold.fleetUntil {
		read.fleetRate = r.hold.fleetRate
	}
	return read
}

func (r reading) held() bool { return r.pinned || r.fleetRate > 0 }

// claim ranks keys when more are hot than there is room for.
func (r reading) claim() float64 {
	if r.pinned {
		return math.Inf(1)
	}
	return max(heat(r.requests(), float64(r.bytes))/r.seconds, r.fleetRate)
}
