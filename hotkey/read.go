package hotkey

import (
	"context"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
)

// fetched is the result of a shared fetch.
type fetched struct {
	reply reply.Reply
	from  source
}

// read handles a repeatable read on the serving chain.
func (c *chain) read(ctx context.Context, r *request) error {
	h := c.hook
	var now moment
	var v *variant
	if r.spec == command.MGet {
		if p := h.splitMGet(ctx, r, &now, nil); p != nil {
			return p.merge(c.readRest(ctx, p, &now))
		}
	} else if k := h.soleHotKey(r); k != nil && servable(ctx) {
		v = h.variantOf(k, r)
		if e, from := h.awaitEntry(ctx, k, v, &now); e != nil {
			h.countAnswer(k, e, from, &now)
			return e.Value.Answer(r.cmd)
		}
	}
	return c.readRemote(ctx, r, v, &now)
}

func (c *chain) readRest(ctx context.Context, p *partialMGet, now *moment) error {
	if p.rest == nil {
		return nil
	}
	return c.readRemote(ctx, parse(p.rest), nil, now)
}

// soleHotKey returns the key of a single-key request, if it is hot.
func (h *Hook) soleHotKey(r *request) *hotKey {
	if r.keys.Len() != 1 {
		return nil
	}
	_, rec, _ := h.lookUp(r, 0)
	return rec.ifHot()
}

// readRemote is for a read that memory did not answer. v may be nil.
func (c *chain) readRemote(ctx context.Context, r *request, v *variant, now *moment) (err error) {
	h, from := c.hook, fromRedis
	h.count(r, now)
	switch {
	case r.hot == nil:
		err = c.send(ctx, r)
	case servable(ctx):
		from, err = c.share(ctx, r, v)
	default:
		r.hot.blame(readFresh)
		from, err = c.fetch(ctx, r, nil)
	}
	h.settle(r, from)
	return err
}

// share does the read together with identical ones in flight.
func (c *chain) share(ctx context.Context, r *request, v *variant) (source, error) {
	var buf signatureBuffer
	signature := r.signature(buf[:0])
	if signature == nil {
		r.hot.blame(notRepeatable)
		return c.fetch(ctx, r, nil)
	}
	if r.hot.rule.Load().MaxStale == 0 || r.keys.Len() > 1 && r.spec != command.MGet {
		r.hot.blame(readExact)
	}
	turn := r.hot.shared.Enter(ctx, signature, func() sharedread.Fetch[fetched] {
		return c.sharedFetch(reply.NewTemplate(r.cmd, r.frozenArgs()), v)
	})
	if turn.Leads() {
		defer turn.Leave()
		return c.fetch(ctx, r, v)
	}
	result, first := turn.Wait(ctx)
	switch {
	case result != nil && first:
		return result.from, result.reply.Answer(r.cmd)
	case result != nil:
		return fromShared, result.reply.Answer(r.cmd)
	case ctx.Err() != nil:
		return fromShared, ctx.Err()
	}
	return c.fetch(ctx, r, nil)
}

// sharedFetch uses a command and a context of the hook's own, so that it is
// unaffected by any caller's leaving.
func (c *chain) sharedFetch(template reply.Template, v *variant) sharedread.Fetch[fetched] {
	return func(deadline time.Time) (result fetched, ok bool) {
		_ = c.hook.runOwn(deadline, func(ctx context.Context) (err error) {
			r := parse(template.Cmd(ctx))
			result.from, err = c.fetch(ctx, r, v)
			result.reply, ok = reply.Take(r.cmd, err)
			return err
		})
		return result, ok
	}
}

// fetch reads a hot key from a copy, if v is set and its rule keeps any, or else
// from the key itself.
func (c *chain) fetch(ctx context.Context, r *request, v *variant) (source, error) {
	if !c.hook.admit(r) {
		return refused, ErrLimited
	}
	if found := c.hook.readCopy(v, false); found != nil {
		return fromReplica, found.Reply.Answer(r.cmd)
	}
	return fromRedis, c.send(ctx, r)
}
