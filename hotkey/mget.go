package hotkey

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

// partialMGet is an MGET of which memory has answered some keys.
type partialMGet struct {
	cmd      redis.Cmder
	elements []any
	rest     *redis.SliceCmd // for the other keys; nil if there are none
	gaps     []int           // where its elements go
}

// splitMGet answers what it can of an MGET from the entries for GET, but for the
// keys in skip, which may be nil. It returns nil if that is nothing.
func (h *Hook) splitMGet(ctx context.Context, r *request, now *moment, skip *writtenKeys) *partialMGet {
	if !h.detector.rules.Load().local || !reply.HoldsElements(r.cmd) {
		return nil
	}
	var p *partialMGet
	allowed := false
	for i := range r.keys.Len() {
		_, rec, _ := h.lookUp(r, i)
		var e *entry
		var from source
		if k := rec.ifHot(); k != nil && !skip.has(k) {
			if allowed = allowed || servable(ctx) && h.splittable(r); !allowed {
				return nil
			}
			e, from, _, _ = h.tryEntry(k, k.getVariant(), now)
		}
		if e == nil {
			if p != nil {
				p.gaps = append(p.gaps, i)
			}
			continue
		}
		if p == nil {
			p = &partialMGet{cmd: r.cmd, elements: make([]any, r.keys.Len())}
			for earlier := range i {
				p.gaps = append(p.gaps, earlier)
			}
		}
		p.elements[i] = e.Value.Element()
		h.countAnswer(rec.ifHot(), e, from, now)
	}
	if p != nil && len(p.gaps) > 0 {
		args := append(make([]any, 0, 1+len(p.gaps)), "mget")
		for _, i := range p.gaps {
			args = append(args, r.args[r.keys.At(i)])
		}
		p.rest = redis.NewSliceCmd(ctx, args...)
	}
	return p
}

// splittable reports whether a part of the MGET gets the same answers as the
// whole. Across shards it does not: a cluster may refuse the whole, and a Ring
// asks the first key's shard for all.
func (h *Hook) splittable(r *request) bool {
	if !h.topology.Sharded() {
		return true
	}
	for i := range r.keys.Len() {
		if key, _ := command.Plain(r.args[r.keys.At(i)]); key == "" || !h.topology.Together(r.key(0), key) {
			return false
		}
	}
	return true
}

// merge completes the command, given the outcome of the rest.
func (p *partialMGet) merge(err error) error {
	if err != nil {
		return err
	}
	if p.rest != nil {
		fetched := p.rest.Val()
		if len(fetched) != len(p.gaps) {
			return fmt.Errorf("hotkey: MGET of %d keys returned %d values", len(p.gaps), len(fetched))
		}
		for i, gap := range p.gaps {
			p.elements[gap] = fetched[i]
		}
	}
	reply.SetElements(p.cmd, p.elements)
	return nil
}
