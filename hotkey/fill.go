package hotkey

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/localcache"
)

const (
	// A variant has one fill at a time, unless that takes so long that its
	// connection may be dead.
	fillOverdue     = time.Second
	maxFillsAtOnce  = 3
	firstFillPause  = 50 * time.Millisecond
	maxFillPause    = time.Second
	entryOverhead   = 800 // measured bytes of an entry, its variant, fill and watch, and in ristretto
	refreshFraction = 5   // an entry is refreshed in the last fifth of MaxStale
)

var (
	errNoRoom    = errors.New("no room in the local cache")
	errTooSlow   = errors.New("the fetch took longer than the entry would live")
	errNoPrimary = errors.New("the client reaches no primary")
)

// fill is one attempt to put a variant's reply into the cache. It runs on a
// goroutine of its own, with the hook's context.
type fill struct {
	started     time.Duration
	afterOutage bool // the one before it found Redis down
	done        chan struct{}
	finished    atomic.Bool

	// Set before finished.
	failures int // in a row
	outage   bool
	retryAt  time.Duration
}

// failing reports whether StaleIfError applies.
func (f *fill) failing(now time.Duration) bool {
	if f.finished.Load() {
		return f.outage
	}
	return f.afterOutage || now-f.started >= slowAfter
}

// startFill starts a fill if one is due. It returns the latest, or nil if the
// key is not to be cached.
func (h *Hook) startFill(v *variant, now time.Duration) (latest *fill, started bool) {
	if v.key.writeHeavy.Load() {
		v.key.blame(writtenTooOften)
		return nil, false
	}
	old, afterOutage, failures := v.fill.Load(), false, 0
	switch {
	case old == nil:
	case old.finished.Load():
		if now < old.retryAt {
			return old, false
		}
		afterOutage, failures = old.outage && now < old.retryAt+fillOverdue, old.failures
	case now < old.started+fillOverdue || v.filling.Load() >= maxFillsAtOnce:
		return old, false
	default:
		afterOutage = true
	}
	f := &fill{started: now, afterOutage: afterOutage, failures: failures, done: make(chan struct{})}
	if !v.fill.CompareAndSwap(old, f) {
		return v.fill.Load(), false
	}
	v.filling.Add(1)
	go func() {
		f.finish(v.key, h.runFill(v))
		v.filling.Add(-1)
	}()
	return f, true
}

func (f *fill) finish(k *hotKey, err error) {
	f.outage = isOutage(err)
	if f.failures++; err == nil {
		f.failures = 0
	} else if f.retryAt = clock.Now() + firstFillPause; !f.outage && !errors.Is(err, ErrLimited) {
		f.retryAt += min(firstFillPause<<min(f.failures-1, 10), maxFillPause) - firstFillPause
	}
	k.blameFill(err)
	f.finished.Store(true)
	close(f.done)
}

func (h *Hook) runFill(v *variant) error {
	k, cache := v.key, h.cache.Load()
	node, err := h.primary(k.name)
	if err != nil {
		return err
	}
	ticket, sent, err := h.beginTracked(k, node)
	if err != nil {
		return err
	}
	// Read after the ticket: a later change of rule voids it.
	r := k.rule.Load()
	if !r.local() {
		return nil
	}
	if !k.charge() {
		return ErrLimited
	}
	h.stats.fills.Add(1)
	got := h.readCopy(v, true)
	if got == nil || got.Fresh < r.MaxStale/4 {
		got = &copies.Copy{Fresh: r.MaxStale}
		if got.Reply, got.TTL, err = h.readKey(v); err != nil {
			if !isOutage(err) {
				cache.Drop(&v.slot) // StaleIfError must not cover a refusal
			}
			return err
		}
	}

	e := &entry{
		Value: cached{Reply: got.Reply, refreshAt: clock.Forever}, Ticket: ticket,
		FreshUntil: sent + min(got.Fresh, got.TTL), StaleUntil: sent + min(got.Fresh+r.StaleIfError, got.TTL),
	}
	if got.Fresh < got.TTL {
		e.Value.refreshAt = e.FreshUntil - r.MaxStale/refreshFraction
	}
	k.filled.Store(true)
	stored := cache.Put(&v.slot, e, int64(got.Reply.Memory()+entryOverhead))
	switch {
	case v.dropped.Load() || k.retired.Load():
		cache.Drop(&v.slot)
	case !stored:
		return errNoRoom
	case clock.Now() >= e.FreshUntil:
		return errTooSlow
	}
	return nil
}

// beginTracked returns a ticket that the key's next change will void, as far as
// tracking is up. The ticket comes first: if the watch fires after that, or is
// armed only later, either voids it.
func (h *Hook) beginTracked(k *hotKey, node *redis.Client) (ticket localcache.Ticket, sent time.Duration, err error) {
	for waited := false; ; waited = true {
		sent = clock.Now()
		ticket = k.coherence.Begin(sent)
		if k.coherence.Changing() {
			return ticket, sent, nil // it is voided in a moment anyway
		}
		arming, state := h.tracker.Arm(&k.watch, node)
		if state == tracking.Replica {
			return ticket, sent, errNoPrimary
		}
		if arming == nil || waited {
			return ticket, sent, nil
		}
		_ = clock.Await(h.ctx, arming, sharedread.Patience/2)
	}
}
