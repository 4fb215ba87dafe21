package hotkey

import (
	"context"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// changeInterval is how often, at most, others' changes cause a refetch.
	changeInterval = 50 * time.Millisecond
	// slowAfter is when a fill counts as an outage, for StaleIfError.
	slowAfter = 100 * time.Millisecond
	// fillsToAwait allows for a fill that a write had voided before the caller came.
	fillsToAwait = 2
)

// freshEntry returns v's entry if it may be served, and has it refreshed
// shortly before it dies. v may be nil.
func (h *Hook) freshEntry(k *hotKey, v *variant, now time.Duration) *entry {
	if v == nil {
		return nil
	}
	e := v.slot.Get(&k.coherence, now)
	if e != nil && now >= e.Value.refreshAt {
		h.startFill(v, now)
	}
	return e
}

// tryEntry answers from memory without waiting. If it cannot, it returns the
// fill that might, and whether this call started it.
func (h *Hook) tryEntry(k *hotKey, v *variant, now *moment) (e *entry, from source, f *fill, started bool) {
	if v == nil || !k.rule.Load().local() {
		return nil, fromRedis, nil, false
	}
	if e = h.freshEntry(k, v, now.get()); e != nil {
		return e, fromLocal, nil, false
	}
	if v.rare(now.get()) {
		k.blame(readRarely)
		return nil, fromRedis, nil, false
	}
	if f, started = h.startFill(v, now.get()); f != nil && f.failing(now.get()) {
		e = staleEntry(v, now.get())
	}
	return e, fromStale, f, started
}

// rare notes a miss, and reports whether an entry would be dead before the next read.
func (v *variant) rare(now time.Duration) bool {
	r, last := v.key.rule.Load(), time.Duration(v.missedAt.Swap(int64(now)))
	if f := v.fill.Load(); f != nil {
		last = max(last, f.started)
	}
	return last != 0 && now-last > r.MaxStale && r.StaleIfError == 0
}

func staleEntry(v *variant, now time.Duration) *entry {
	if v.key.rule.Load().StaleIfError == 0 {
		return nil
	}
	return v.slot.Stale(&v.key.coherence, now)
}

// awaitEntry is tryEntry that gives a fill a moment to finish. The wait counts
// from the start of the fill, so one that hangs delays only those who came first.
func (h *Hook) awaitEntry(ctx context.Context, k *hotKey, v *variant, now *moment) (*entry, source) {
	paid := false
	for waits := 0; ; waits++ {
		e, from, f, started := h.tryEntry(k, v, now)
		if e != nil && from == fromLocal && paid {
			return e, fromRedis
		}
		if e != nil || f == nil || waits == fillsToAwait {
			return e, from
		}
		patience := sharedread.Patience
		if staleEntry(v, now.get()) != nil {
			patience = slowAfter
		}
		wait := f.started + patience - now.get()
		if wait <= 0 || f.finished.Load() && f.failures > 0 && !f.outage {
			return nil, fromRedis
		}
		if clock.Await(ctx, f.done, wait) != nil {
			return nil, fromRedis
		}
		*now, paid = 0, paid || started
	}
}

// countAnswer counts a read that an entry answered.
func (h *Hook) countAnswer(k *hotKey, e *entry, from source, now *moment) {
	if from == fromLocal {
		k.hits.Add(1, e.Value.Size.Bytes)
		return
	}
	h.stats.requests[from].Add(1, 0)
	k.add(now.get(), outcome(from, e.Value.Size.Bytes).Plus(traffic{reads: 1}))
	if h.fleet != nil {
		h.fleet.AddMany(k.name, 1)
	}
}
