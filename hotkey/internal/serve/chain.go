package serve

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/hotkey/internal/sharedread"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/limit"
)

// chain takes single commands.
type chain struct {
	*Server
	*attach.Chain[redis.ProcessHook]
}

// process keeps little on the stack while a cold command is out. A new goroutine
// would otherwise have to grow its stack once more, which costs ten times the rest.
func (c *chain) process(ctx context.Context, cmd redis.Cmder) error {
	if get, ok := cmd.(*redis.StringCmd); ok {
		if key, ok := command.PlainGet(get.Args()); ok {
			return c.get(ctx, get, key)
		}
	}
	r := parse(cmd)
	if c.Mode() == attach.Closed || !c.countCold(r) {
		return c.dispatch(ctx, r)
	}
	err := c.Next(ctx, cmd)
	c.invalidateFor(r, false)
	c.settle(r, FromRedis)
	return err
}

// get is the short way for the two commonest cases of the commonest command: a
// cold key, and a hit. The long way would do the same for them.
func (c *chain) get(ctx context.Context, cmd *redis.StringCmd, key string) error {
	rec, hash := c.Detector.Find(key)
	mode := c.Mode()
	if rec == nil && mode != attach.Closed {
		c.countKey(key, nil, hash, detect.Traffic{Reads: 1}, new(clock.Lazy))
		err := c.Next(ctx, cmd)
		c.Stats.Requests[FromRedis].Add(1, 0)
		if c.large(reply.Size{Bytes: len(cmd.Val())}) {
			c.countGetBytes(cmd)
		}
		return err
	}
	if mode == attach.Serving {
		if hit := hitForGet(ctx, rec); hit != nil {
			cmd.SetVal(strings.Clone(hit.Text()))
			return hit.Err()
		}
	}
	return c.dispatchGet(ctx, cmd)
}

// These two keep their requests out of get's frame.

//go:noinline
func (c *chain) dispatchGet(ctx context.Context, cmd redis.Cmder) error {
	return c.dispatch(ctx, parse(cmd))
}

//go:noinline
func (c *chain) countGetBytes(cmd redis.Cmder) { c.countBytes(parse(cmd), FromRedis, new(clock.Lazy)) }

// dispatch is the long way, which is right for every command.
func (c *chain) dispatch(ctx context.Context, r *request) error {
	call := call{Server: c.Server, ctx: ctx, mode: c.Mode()}
	switch {
	case r.spec == command.Ping && c.Probed(ctx, r.cmd):
		return nil
	case call.mode == attach.Closed:
		return c.Next(ctx, r.cmd)
	case r.spec.Is(command.Stateful) && c.Pooled:
		c.CheckState([]redis.Cmder{r.cmd})
	}
	if answered, err := call.step(r); answered {
		return err
	}
	from, err := c.send(&call, r)
	c.invalidateFor(r, false)
	c.settle(r, from)
	r.missed.Missed(r.cmd, err)
	if call.mgets != nil {
		return call.mgets[0].merge(err)
	}
	return err
}

// fetched is the result of a shared fetch.
type fetched struct{ reply reply.Reply }

func (c *chain) send(call *call, r *request) (Source, error) {
	ctx := call.ctx
	if r.hot == nil || call.mode == attach.Counting {
		return FromRedis, c.sendMarked(ctx, r)
	}
	var buf signatureBuffer
	var signature []byte
	state := &r.hot.State
	if r.spec.Is(command.Repeatable) && servable(ctx) && (!c.sharded || state.passedNodes.Load() == c.site.HookOrder()+1) {
		signature = r.signature(buf[:0])
	}
	switch {
	case call.mode == attach.Observing:
		if signature != nil && !call.absorbable {
			defer state.observed.Add(-1)
			if state.observed.Add(1) > sharedread.MaxInFlight {
				c.countAbsorbable(r.hot, &call.now)
			}
		}
		return FromRedis, c.sendMarked(ctx, r)
	case signature == nil:
		return c.sendLimited(ctx, r)
	}
	turn := state.shared.Enter(ctx, signature, func() sharedread.Fetch[fetched] { return c.sharedFetch(r.template()) })
	if turn.Leads() {
		defer turn.Leave()
		return c.sendLimited(ctx, r)
	}
	switch result, first := turn.Wait(ctx); {
	case result != nil && first:
		return FromRedis, result.reply.Answer(r.cmd)
	case result != nil:
		return FromShared, result.reply.Answer(r.cmd)
	case ctx.Err() != nil:
		return FromShared, ctx.Err()
	}
	return c.sendLimited(ctx, r)
}

// sharedFetch uses a command and a context of the hook's own, so that it is
// unaffected by any caller's leaving.
func (c *chain) sharedFetch(template reply.Template) sharedread.Fetch[fetched] {
	return func(deadline time.Time) (result fetched, ok bool) {
		_ = c.site.Run(deadline, func(ctx context.Context) error {
			r := parse(template.Cmd(ctx))
			_, err := c.sendLimited(ctx, r)
			result.reply, ok = reply.Take(r.cmd, err)
			return err
		})
		return result, ok
	}
}

func (c *chain) sendLimited(ctx context.Context, r *request) (Source, error) {
	if !c.admit(r) {
		return Refused, limit.ErrExceeded
	}
	return FromRedis, c.sendMarked(ctx, r)
}

func (c *chain) sendMarked(ctx context.Context, r *request) error {
	if !r.known || !c.sharded {
		return c.Next(ctx, r.cmd)
	}
	m := c.newMark(r)
	err := c.Next(c.site.Mark(ctx, m), r.cmd)
	c.notePassed(m, r)
	return err
}
