package hotkey

import (
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/sketch"
)

const (
	// Small enough to stay in a core's cache, which is most of a cold command's cost.
	sketchBytes = 64 << 10

	// A key becomes a candidate at this share of its threshold. Requests before
	// that are not in its window, so it must be early.
	nominationShare    = 0.1
	maxNominationCount = 4000

	// Bytes are counted in the sketch under another hash, in units of this
	// share of the byte threshold.
	byteUnit     = 1.0 / 128
	byteHashSalt = 0x9e3779b97f4a7c15

	minCandidates = 1024
	secondChances = 8
)

// detector decides which keys are hot. The sketch only nominates; a key's own
// window decides, so a hash collision never makes a cold key hot. Time is
// passed in.
type detector struct {
	seed    maphash.Seed
	sketch  *sketch.Table
	index   recordIndex // changed under mu
	rules   atomic.Pointer[ruleSet]
	window  time.Duration
	hotSize float64 // the bytes in a window that make a key hot
	maxKeys int
	owner   hotKeyOwner

	mu         sync.Mutex
	candidates *simplelru.LRU[*record, struct{}]
	capacity   int // of candidates
	hot        map[*hotKey]struct{}
	contenders []*record
	halvedAt   time.Duration
}

// hotKeyOwner is called under the detector's lock.
type hotKeyOwner interface {
	// heated comes before any command can find k.
	heated(k *hotKey, now time.Duration)
	// cooled comes before the same key can have a new record.
	cooled(k *hotKey, now time.Duration)
	// ruleChanged comes after k has its new rule.
	ruleChanged(k *hotKey, old *rule)
}

func newDetector(cfg *Config, rules *ruleSet, owner hotKeyOwner) (*detector, error) {
	d := &detector{
		seed: maphash.MakeSeed(), window: cfg.Window, hotSize: cfg.ByteThreshold * cfg.Window.Seconds(),
		maxKeys: cfg.MaxKeys, capacity: max(cfg.MaxKeys, minCandidates), owner: owner, hot: map[*hotKey]struct{}{},
	}
	d.rules.Store(rules)
	d.index = newRecordIndex(d.maxKeys + d.capacity)
	var err error
	if d.sketch, err = sketch.NewTable(sketchBytes); err != nil {
		return nil, err
	}
	d.candidates, err = simplelru.NewLRU[*record, struct{}](d.capacity, nil)
	return d, err
}

// find returns the key's record, if it has one, and its hash.
func (d *detector) find(key string) (*record, uint64) {
	hash := maphash.String(d.seed, key)
	return d.index.find(key, hash), hash
}

// notice counts a request for a key without a record, and returns one if the
// key has become a candidate. Until then it takes no lock and allocates nothing.
func (d *detector) notice(key string, hash uint64, now *moment) *record {
	count, rules := d.sketch.Add(hash, 1), d.rules.Load()
	if count < rules.nominateAt {
		return nil
	}
	r := rules.match(key)
	if count < r.nominateAt && !r.Ignore {
		return nil
	}
	d.sketch.Forget(hash)
	return d.nominate(key, r, rules, now.get())
}

// weighty reports whether requests of this size could make a key hot by their
// bytes before they do by their number.
func (d *detector) weighty(bytes int) bool {
	return 2*float64(bytes)*d.rules.Load().maxHotAt >= d.hotSize
}

// noticeBytes is notice for a weighty request or reply.
func (d *detector) noticeBytes(key string, hash uint64, bytes int, now *moment) *record {
	units := float64(bytes) / (d.hotSize * byteUnit)
	if enough := nominationShare / byteUnit; units < enough {
		// Rounding at random keeps fractions of a unit right on average.
		whole := uint32(units + rand.Float64())
		if whole == 0 || float64(d.sketch.Add(hash^byteHashSalt, whole)) < enough {
			return nil
		}
		d.sketch.Forget(hash ^ byteHashSalt)
	}
	rules := d.rules.Load()
	return d.nominate(key, rules.match(key), rules, now.get())
}

// nominate returns nil for a key that is not to be counted.
func (d *detector) nominate(key string, r *rule, from *ruleSet, now time.Duration) *record {
	if r.Ignore || copies.IsCopy(key) {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if rules := d.rules.Load(); rules != from {
		if r = rules.match(key); r.Ignore {
			return nil
		}
	}
	rec, hash := d.find(key)
	if rec != nil {
		return rec
	}
	d.makeRoom(now)
	rec = newRecord(key, hash, r, d.window, now)
	d.index.link(rec)
	d.candidates.Add(rec, struct{}{})
	return rec
}

// makeRoom is where the LRU hears of use, which keeps it off the path of commands.
// Only use at a pace that could make a key hot counts.
func (d *detector) makeRoom(now time.Duration) {
	for chances := secondChances; d.candidates.Len() == d.capacity; chances-- {
		oldest, _, _ := d.candidates.GetOldest()
		read, age := oldest.read(now), min(now-oldest.nominatedAt, d.window)
		if chances > 0 && (read.held() || d.load(oldest, read.traffic) >= 0.5*age.Seconds()/d.window.Seconds()) {
			d.candidates.Get(oldest)
		} else {
			d.dismiss(oldest)
		}
	}
}

func (d *detector) dismiss(candidate *record) {
	if d.candidates.Remove(candidate) {
		d.index.unlink(candidate)
	}
}

// count adds traffic to a record, and promotes it the moment that it is enough.
func (d *detector) count(rec *record, now time.Duration, t traffic) {
	sum := rec.add(now, t)
	if rec.hot.Load() == nil && d.load(rec, sum) >= 1 && !rec.contending.Load() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.promote(rec, now)
	}
}

// load is 1 at the threshold.
func (d *detector) load(rec *record, sum traffic) float64 {
	return max(sum.requests()/rec.rule.Load().hotAt, float64(sum.bytes)/d.hotSize)
}
