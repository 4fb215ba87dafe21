// Package detect decides which keys are hot.
//
// A sketch counts all keys in fixed memory, and only nominates. A candidate's
// own window decides, so a hash collision never makes a cold key hot. The caller
// passes the time in.
package detect

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/rules"
	"github.com/heatsink/heatsink/sketch"
	"github.com/heatsink/heatsink/window"
)

// MaxKeyBytes is the longest key that is kept whole.
const MaxKeyBytes = 1024

const (
	// By default the sketch is small enough to stay in a core's cache, which is most
	// of a cold command's cost. It grows with the keys that it has to find.
	minSketchBytes, sketchBytesPerKey = 64 << 10, 16

	// A key becomes a candidate at this share of its threshold. Requests before
	// that are not in its window, so it must be early.
	nominationShare = 0.1
	// Under a low threshold it waits for a few, or keys that come once would push
	// all others out of the candidates.
	minNominationCount, maxNominationCount = 3, 4000

	// Bytes are counted in the sketch under another hash, in units of this
	// share of the byte threshold.
	byteUnit     = 1.0 / 128
	byteHashSalt = 0x9e3779b97f4a7c15

	minCandidates = 1024
	secondChances = 8
)

// Config has no defaults.
type Config struct {
	Window        time.Duration
	ByteThreshold float64
	MaxKeys       int
	// Reserved reports whether a name is never to be counted.
	Reserved func(key string) bool
}

// Owner keeps an S for each hot key. Its methods may be called under the
// Detector's lock.
type Owner[S any] interface {
	// Heated comes before Find can return k.
	Heated(k *Hot[S], now time.Duration)
	// Cooled comes before the same key can have a new record.
	Cooled(k *Hot[S], now time.Duration)
	// RuleChanged comes after k has its new rule.
	RuleChanged(k *Hot[S], old *rules.Rule)
	// Tallied tells of Hits that have entered k's window.
	Tallied(k *Hot[S], hits int64)
}

// Detector is safe for concurrent use.
type Detector[S any] struct {
	seed    maphash.Seed
	sketch  *sketch.Table
	index   sketch.Index[Record[S]] // changed under mu
	rules   atomic.Pointer[ruleSet]
	hotSize float64 // the bytes in a window that make a key hot
	cfg     Config
	owner   Owner[S]

	talliedAt atomic.Int64
	halvedAt  time.Duration // belongs to Review

	mu         sync.Mutex
	candidates *simplelru.LRU[*Record[S], struct{}]
	capacity   int // of candidates
	hot        map[*Hot[S]]struct{}
	contenders []*Record[S]
}

// ruleSet has what cold commands need of the rules worked out.
type ruleSet struct {
	*rules.Set
	nominateAt uint32
	largeBytes int
}

// New returns a Detector without hot keys.
func New[S any](cfg Config, set *rules.Set, owner Owner[S]) *Detector[S] {
	d := &Detector[S]{
		seed: maphash.MakeSeed(), cfg: cfg, hotSize: cfg.ByteThreshold * cfg.Window.Seconds(),
		capacity: max(cfg.MaxKeys, minCandidates), owner: owner, hot: map[*Hot[S]]struct{}{},
	}
	d.index = sketch.NewIndex[Record[S]](cfg.MaxKeys + d.capacity)
	d.sketch, _ = sketch.NewTable(max(sketchBytesPerKey*cfg.MaxKeys, minSketchBytes)) // the size is valid
	d.candidates, _ = simplelru.NewLRU[*Record[S], struct{}](d.capacity, nil)         // and so is this
	d.SetRules(set, 0)
	return d
}

func nominationCount(hotAt float64) uint32 {
	return uint32(min(max(hotAt*nominationShare, min(hotAt/2, minNominationCount), 1), maxNominationCount))
}

// Rules returns the rules in force.
func (d *Detector[S]) Rules() *rules.Set { return d.rules.Load().Set }

// indexed is a key's name in the index. For a long key, which is only ever
// counted, the hash must do.
func indexed(key string) string {
	if len(key) > MaxKeyBytes {
		return ""
	}
	return key
}

// Find returns the key's record, if it has one, and its hash.
func (d *Detector[S]) Find(key string) (*Record[S], uint64) {
	hash := maphash.String(d.seed, key)
	return d.index.Find(hash, indexed(key)), hash
}

// Prefetch comes before a run of AddCold, so that their cache misses overlap.
func (d *Detector[S]) Prefetch(hash uint64) { d.sketch.Prefetch(hash) }

// AddCold counts a request for a key without a record, and returns one if the
// key has become a candidate. Until then it takes no lock and allocates nothing.
func (d *Detector[S]) AddCold(key string, hash uint64, now *clock.Lazy) *Record[S] {
	count, set := d.sketch.Add(hash, 1), d.rules.Load()
	if count < set.nominateAt {
		return nil
	}
	r := set.Match(key)
	if count < nominationCount(r.HotAt) && !r.Ignore {
		return nil
	}
	d.sketch.Forget(hash)
	return d.nominate(key, set, r, now.Get(), nil)
}

// Large reports whether requests of this size could make a key hot by their
// bytes before they do by their number.
func (d *Detector[S]) Large(bytes int) bool { return bytes >= d.rules.Load().largeBytes }

// AddColdBytes is AddCold for the bytes of a Large request or reply.
func (d *Detector[S]) AddColdBytes(key string, hash uint64, bytes int, now *clock.Lazy) *Record[S] {
	units := float64(bytes) / (d.hotSize * byteUnit)
	if enough := nominationShare / byteUnit; units < enough {
		// Rounding at random keeps fractions of a unit right on average.
		whole := uint32(units + rand.Float64())
		if whole == 0 || float64(d.sketch.Add(hash^byteHashSalt, whole)) < enough {
			return nil
		}
		d.sketch.Forget(hash ^ byteHashSalt)
	}
	return d.nominate(key, nil, nil, now.Get(), nil)
}

// nominate returns the key's record, or nil if it is not to be counted. If then
// is set, it is called with the record before the lock is released. The caller
// may pass a set with its rule for the key. Matching can be slow, so it is never
// done under the lock.
func (d *Detector[S]) nominate(key string, set *ruleSet, r *rules.Rule, now time.Duration, then func(*Record[S])) *Record[S] {
	for ; ; d.mu.Unlock() {
		if current := d.rules.Load(); current != set {
			set, r = current, current.Match(key)
		}
		if r.Ignore || d.cfg.Reserved(key) {
			return nil
		}
		if d.mu.Lock(); d.rules.Load() == set {
			break
		}
	}
	defer d.mu.Unlock()
	rec, hash := d.Find(key)
	if rec == nil {
		rec = d.addCandidate(key, hash, r, now)
	}
	if then != nil {
		then(rec)
	}
	return rec
}

func (d *Detector[S]) addCandidate(key string, hash uint64, r *rules.Rule, now time.Duration) *Record[S] {
	d.makeRoom(now)
	whole := strings.Clone(indexed(key))
	rec := d.index.Add(hash, whole, func(rec *Record[S]) {
		rec.Name, rec.hash, rec.nominatedAt, rec.window = whole, hash, now, window.New[Traffic](d.cfg.Window)
		if rec.Long = whole != key; rec.Long {
			rec.Name = fmt.Sprintf("%s...sha256:%x", key[:64], sha256.Sum256([]byte(key)))
		}
		rec.rule.Store(r)
	})
	d.candidates.Add(rec, struct{}{})
	return rec
}

// makeRoom is where the LRU hears of use, which keeps it off the path of commands.
// Only use at a pace that could make a key hot counts.
func (d *Detector[S]) makeRoom(now time.Duration) {
	for chances := secondChances; d.candidates.Len() == d.capacity; chances-- {
		oldest, _, _ := d.candidates.GetOldest()
		read, age := oldest.Read(now), min(now-oldest.nominatedAt, d.cfg.Window)
		if chances > 0 && (read.held() || d.load(oldest, read.Traffic) >= 0.5*age.Seconds()/d.cfg.Window.Seconds()) {
			d.candidates.Get(oldest)
		} else {
			d.dismiss(oldest)
		}
	}
}

func (d *Detector[S]) dismiss(candidate *Record[S]) {
	if d.candidates.Remove(candidate) {
		d.index.Remove(candidate.hash, candidate)
	}
}

// Add adds traffic to a record, and makes it hot as soon as that is enough. That
// of a hot key needs no clock or lock, and enters its window with the next Tally.
func (d *Detector[S]) Add(rec *Record[S], now *clock.Lazy, t Traffic) {
	if k := rec.hot.Load(); k != nil {
		k.count(t)
	} else if d.load(rec, rec.add(now.Get(), t)) >= 1 && !rec.contending.Load() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.promote(rec, now.Get())
	}
}

// load is 1 at the threshold.
func (d *Detector[S]) load(rec *Record[S], sum Traffic) float64 {
	return max(sum.Requests()/rec.Rule().HotAt, float64(sum.Bytes)/d.hotSize)
}
