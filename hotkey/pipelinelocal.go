package hotkey

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/fresh"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

// writtenKeys finds the keys that earlier commands of a pipeline write, whose
// reads must go to the server. It goes by name, since a key may get a record and
// an entry at any moment, and makes its set only when a hot read asks.
type writtenKeys struct {
	earlier []redis.Cmder
	seen    int // how many of them are in the set
	set     map[string]bool
}

func (w *writtenKeys) has(k *hotKey) bool {
	if w == nil || len(w.earlier) == 0 {
		return false
	}
	if w.set == nil {
		w.set = map[string]bool{}
	}
	for ; w.seen < len(w.earlier); w.seen++ {
		if r := parse(w.earlier[w.seen]); r.spec.Is(command.Write) {
			for i := range r.keys.Len() {
				w.set[r.key(i)] = true
			}
		}
	}
	return w.set[k.name]
}

func (p *pipelineRun) answer(ctx context.Context, r *request) (partial *partialMGet, answered bool) {
	h := p.hook
	if r.spec == command.MGet {
		if queuedFresh(r.cmd) {
			return nil, false
		}
		if partial = h.splitMGet(ctx, r, &p.now, &p.written); partial == nil || partial.rest != nil {
			return partial, false
		}
		r.cmd.SetErr(partial.merge(nil))
		return nil, true
	}
	k := h.soleHotKey(r)
	if k == nil || p.written.has(k) || queuedFresh(r.cmd) {
		return nil, false
	}
	e, from, _, _ := h.tryEntry(k, h.variantOf(k, r), &p.now)
	if e == nil {
		return nil, false
	}
	h.countAnswer(k, e, from, &p.now)
	r.cmd.SetErr(e.Value.Answer(r.cmd))
	return nil, true
}

// queuedFresh reports whether cmd was queued under Fresh, or may have been.
func queuedFresh(cmd redis.Cmder) bool {
	ctx := reply.QueuedContext(cmd)
	return ctx == nil || fresh.Is(ctx)
}
