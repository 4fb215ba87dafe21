package hotkey

import (
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
)

// A command is cold if it has keys, none of which has a record, and does nothing
// but read or write them. It only has to be counted before it is sent, and the
// long way would come to the same.

// countCold counts a cold command. For any other it reports false.
func (h *Hook) countCold(r *request) bool {
	switch {
	case r.keys.Len() == 0 || r.spec.Is(command.Fence):
		return false
	case r.keys.Len() > 1:
		return h.countColdKeys(r)
	}
	key, rec, hash := h.lookUp(r, 0)
	if rec == nil {
		h.countKey(key, nil, hash, oneOf(r.spec), new(moment))
	}
	return rec == nil
}

// spareHashes saves hashing each key twice.
var spareHashes = sync.Pool{New: func() any { return new([]uint64) }}

func (h *Hook) countColdKeys(r *request) bool {
	spare := spareHashes.Get().(*[]uint64)
	defer spareHashes.Put(spare)
	*spare = slices.Grow((*spare)[:0], r.keys.Len())
	hashes := (*spare)[:r.keys.Len()]
	for i := range hashes {
		var rec *record
		if rec, hashes[i] = h.detector.find(r.key(i)); rec != nil {
			return false
		}
	}
	var b coldBatch
	for i, hash := range hashes {
		h.countLater(&b, r.key(i), hash, r.spec)
	}
	h.countBatch(&b)
	return true
}

// coldBatch holds keys that have no record and are not yet counted.
type coldBatch struct {
	n    int
	keys [32]struct {
		name string
		hash uint64
		spec *command.Spec
	}
}

func (h *Hook) countLater(b *coldBatch, key string, hash uint64, spec *command.Spec) {
	k := &b.keys[b.n]
	k.name, k.hash, k.spec = key, hash, spec
	if b.n++; b.n == len(b.keys) {
		h.countBatch(b)
	}
}

// countBatch empties the batch. It prefetches in a loop of its own, so that all
// cache misses overlap.
func (h *Hook) countBatch(b *coldBatch) {
	keys := b.keys[:b.n]
	b.n = 0
	for i := range keys {
		h.detector.sketch.Prefetch(keys[i].hash)
	}
	var now moment
	nominated := false
	for i := range keys {
		k := &keys[i]
		var rec *record
		if nominated { // it may have been this same key
			rec = h.detector.index.find(k.name, k.hash)
		}
		nominated = h.countKey(k.name, rec, k.hash, oneOf(k.spec), &now) != nil || nominated
	}
}

// countColdRun counts the cold single-key commands that cmds starts with, and
// returns their number.
func (p *pipelineRun) countColdRun(b *coldBatch, cmds []redis.Cmder) (n int) {
	h, spec := p.hook, command.Get
	for ; n < len(cmds); n++ {
		args := cmds[n].Args()
		if !spec.Names(args) {
			spec = command.Lookup(args)
			p.writes = p.writes || spec.Is(command.Write)
		}
		keys := spec.Keys(args)
		if keys.Len() != 1 || spec.Is(command.Fence) {
			break
		}
		key := command.Text(args[keys.At(0)])
		rec, hash := h.detector.find(key)
		if rec != nil {
			break
		}
		h.countLater(b, key, hash, spec)
	}
	h.countBatch(b)
	p.sentKeys += n
	return n
}
