package hotkey

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/stripe"
	"github.com/heatsink/heatsink/localcache"
)

// hotKey is what a record gains while it is hot.
type hotKey struct {
	*record
	variants  atomic.Pointer[[]*variant]
	get       atomic.Pointer[variant] // the one among them for GET, a few cache misses nearer
	coherence localcache.Key
	hits      stripe.Counter // local answers, which touch nothing else

	// unsettledAt is the last moment at which a copy on another shard may have
	// fallen behind what this process knows.
	unsettledAt atomic.Int64
	limiter     atomic.Pointer[rate.Limiter]
	shared      sharedread.Group[fetched]
	watch       tracking.Watch
	owner       *Hook

	rehearsing atomic.Int32  // reads in flight under ObserveOnly
	obstacle   atomic.Uint32 // why the latest read that went to Redis had to
	writeHeavy atomic.Bool
	retired    atomic.Bool
	filled     atomic.Bool // since the last invalidation that was counted

	since  time.Duration
	warmAt time.Duration // belongs to detector.review

	// Guarded by Hook.tallyMu.
	talliedHits, talliedBytes int64
	history                   *history
}

// writeHeavy reports whether fills, at three commands each, would cost Redis
// more than they save.
func (r reading) writeHeavy(limit float64) bool {
	writes := float64(r.writes)
	if limit > 0 {
		writes = min(writes, limit*r.seconds)
	}
	return writes > r.seconds/changeInterval.Seconds() && 3*writes > float64(r.reads)
}

// unsettle comes before a change to coherence, so that a fill with a newer
// ticket sees it.
func (k *hotKey) unsettle(why cause) time.Duration {
	now := clock.Now()
	for old := k.unsettledAt.Load(); old < int64(now) && !k.unsettledAt.CompareAndSwap(old, int64(now)); {
		old = k.unsettledAt.Load()
	}
	if why != noCause && k.filled.Load() && k.filled.Swap(false) {
		k.owner.stats.invalidations[why].Add(1)
	}
	return now
}

func (k *hotKey) invalidate(why cause) {
	k.unsettle(why)
	k.coherence.Invalidate()
}

func (k *hotKey) doubt(why cause) {
	k.unsettle(why)
	k.coherence.Doubt()
}

// Armed voids what was read while a change would have gone unreported.
func (k *hotKey) Armed() { k.doubt(noCause) }

func (k *hotKey) Changed() { k.coherence.Changed(k.unsettle(causeTracking), changeInterval) }

func (k *hotKey) Lost() { k.doubt(causeLink) }

func (h *Hook) heated(k *hotKey, now time.Duration) {
	k.owner = h
	k.watch = tracking.Watch{Key: k.name, Listener: k}
	k.unsettledAt.Store(int64(clock.Now()))
	k.setLimit()
	h.stats.promotions.Add(1)
	h.announce(Heated, k, now)
}

func (h *Hook) cooled(k *hotKey, now time.Duration) {
	k.retired.Store(true)
	k.invalidate(noCause)
	h.tracker.Cancel(&k.watch)
	h.announce(Cooled, k, now)
	h.retiredMu.Lock()
	defer h.retiredMu.Unlock()
	h.retired = append(h.retired, k)
}

func (h *Hook) ruleChanged(k *hotKey, old *rule) {
	r := k.rule.Load()
	if r.Limit != old.Limit {
		k.setLimit()
	}
	if !r.servesLike(old) {
		k.invalidate(causeRules)
	}
}
