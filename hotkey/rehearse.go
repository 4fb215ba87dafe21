package hotkey

import (
	"context"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
	"github.com/heatsink/heatsink/localcache"
)

// rehearsal stands for the entry that a variant would have, under ObserveOnly.
// It knows of own writes, but not of others' or of TTLs.
type rehearsal struct {
	ticket localcache.Ticket
	until  time.Duration
}

// rehearse counts a read that would have been absorbed. Call the result when the
// command is over.
func (h *Hook) rehearse(ctx context.Context, r *request, now *moment) (end func()) {
	if !r.spec.Is(command.Repeatable) || !servable(ctx) || h.rehearseLocal(r, now) {
		return func() {}
	}
	k := r.hot
	if k.rehearsing.Add(1) > sharedread.MaxInFlight {
		h.countAbsorbable(k, now)
	}
	return func() { k.rehearsing.Add(-1) }
}

// rehearseLocal reports whether memory or a copy would have answered any of the read.
func (h *Hook) rehearseLocal(r *request, now *moment) (absorbed bool) {
	if k := h.soleHotKey(r); k != nil && r.spec != command.MGet {
		return r.spec.Is(command.Repeatable) && h.rehearseVariant(h.variantOf(k, r), now)
	}
	if r.spec == command.MGet && h.splittable(r) {
		for i := range r.keys.Len() {
			if _, rec, _ := h.lookUp(r, i); rec.ifHot() != nil && h.rehearseVariant(rec.ifHot().getVariant(), now) {
				absorbed = true
			}
		}
	}
	return absorbed
}

func (h *Hook) rehearseVariant(v *variant, now *moment) bool {
	if v == nil || v.key.writeHeavy.Load() {
		return false
	}
	k := v.key
	if last := v.rehearsal.Load(); last != nil && now.get() < last.until && k.coherence.Honors(last.ticket, now.get()) {
		h.countAbsorbable(k, now)
		return true
	}
	v.rehearsal.Store(&rehearsal{k.coherence.Begin(now.get()), now.get() + k.rule.Load().MaxStale})
	return false
}

func (h *Hook) countAbsorbable(k *hotKey, now *moment) {
	h.stats.absorbable.Add(1, 0)
	k.add(now.get(), traffic{absorbable: 1})
}
