package hotkey

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/localcache"
)

const (
	// maxVariants is how many kinds of read are kept for one key.
	maxVariants = 64
	// All variants together get a quarter of CacheBytes on top of it, but at least this.
	minVariantBudget = 1 << 20
)

// variant is one kind of read of one hot key, such as HGET of a certain field.
type variant struct {
	digest    uint64 // of signature, to pass over the others quickly
	signature string
	slot      localcache.Slot[cached]
	used      atomic.Bool // since the last sweep
	dropped   atomic.Bool
	template  reply.Template
	filling   atomic.Int32
	key       *hotKey
	args      []any

	missedAt  atomic.Int64
	fill      atomic.Pointer[fill] // the latest
	rehearsal atomic.Pointer[rehearsal]
	placement copies.Placement
}

// cached is the value of an entry.
type cached struct {
	reply.Reply
	refreshAt time.Duration
}

type entry = localcache.Entry[cached]

func (k *hotKey) allVariants() []*variant {
	if all := k.variants.Load(); all != nil {
		return *all
	}
	return nil
}

func (k *hotKey) find(signature []byte) *variant {
	digest := k.digest(signature)
	for _, v := range k.allVariants() {
		if v.digest == digest && v.signature == string(signature) {
			return v.use()
		}
	}
	return nil
}

func (k *hotKey) digest(signature []byte) uint64 {
	return maphash.Bytes(k.owner.detector.seed, signature)
}

// findGet is find for a plain GET.
func (k *hotKey) findGet() *variant {
	if v := k.get.Load(); v != nil && !v.dropped.Load() {
		return v.use()
	}
	v := k.find(getSignature)
	if v != nil {
		k.get.Store(v)
	}
	return v
}

func (v *variant) use() *variant {
	if !v.used.Load() {
		v.used.Store(true)
	}
	return v
}

// variantOf returns the variant for a single-key read, or nil if there is none
// to keep. A read with arguments gets one only when it comes again, so that a
// stream of one-off reads causes no fills.
func (h *Hook) variantOf(k *hotKey, r *request) *variant {
	if k.rule.Load().MaxStale == 0 {
		return nil
	}
	var buf signatureBuffer
	signature := r.signature(buf[:0])
	if signature == nil {
		return nil
	}
	if v := k.find(signature); v != nil {
		return v
	}
	v := k.addVariant(signature, func(args []any) reply.Template { return reply.NewTemplate(r.cmd, args) }, r.frozenArgs)
	if v != nil && len(r.args) > 2 {
		v.missedAt.Store(int64(clock.Now()))
		return nil
	}
	return v
}

// getVariant returns the variant for a plain GET, or nil.
func (k *hotKey) getVariant() *variant {
	if !k.rule.Load().local() || k.long || k.name == "" {
		return nil
	}
	if v := k.findGet(); v != nil {
		return v
	}
	return k.addVariant(getSignature, func([]any) reply.Template { return reply.GetTemplate(k.name) }, func() []any { return []any{"get", k.name} })
}

// addVariant returns nil if the key has too many, or another caller is adding one.
func (k *hotKey) addVariant(signature []byte, template func([]any) reply.Template, args func() []any) *variant {
	old := k.variants.Load()
	var all []*variant
	if old != nil {
		all = *old
	}
	h, cost := k.owner, variantCost(len(signature))
	if len(all) == maxVariants || cost > 0 && h.variantBytes.Load()+cost > max(h.cfg.CacheBytes/4, minVariantBudget) {
		k.blame(tooManyVariants)
		return nil
	}
	if v := k.find(signature); v != nil {
		return v
	}
	v := &variant{digest: k.digest(signature), signature: string(signature), key: k, args: args()}
	v.template = template(v.args)
	if !k.variants.CompareAndSwap(old, new(append(slices.Clip(all), v))) {
		return nil
	}
	if h.variantBytes.Add(cost); k.retired.Load() {
		h.dropVariants([]*variant{v}) // the key's other variants may be gone already
	}
	return v
}

// variantCost is the memory of a variant, which exists before its entry and
// after it. Plain GETs are bounded by MaxKeys already.
func variantCost(signatureBytes int) int64 {
	if signatureBytes == len(getSignature) {
		return 0
	}
	return 256 + 4*int64(signatureBytes)
}

// sweepVariants drops the variants that were not used since the last sweep,
// unless they still hold something and there is room.
func (h *Hook) sweepVariants(k *hotKey, now time.Duration, demand int) {
	old, cache := k.variants.Load(), h.cache.Load()
	if old == nil {
		return
	}
	var kept, dropped []*variant
	for _, v := range *old {
		used, holding := v.used.Swap(false), v.slot.Stale(&k.coherence, now) != nil
		if used && cache != nil {
			cache.Touch(&v.slot, demand)
		}
		if used || holding && len(*old) < maxVariants {
			kept = append(kept, v)
		} else {
			dropped = append(dropped, v)
		}
	}
	if len(dropped) > 0 && k.variants.CompareAndSwap(old, &kept) {
		h.dropVariants(dropped)
	}
}

func (h *Hook) dropVariants(variants []*variant) {
	for _, v := range variants {
		if !v.dropped.Swap(true) {
			h.variantBytes.Add(-variantCost(len(v.signature)))
		}
		if cache := h.cache.Load(); cache != nil {
			cache.Drop(&v.slot)
		}
	}
}
