package hotkey

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/fresh"
)

// chain is the hook's place in one client's chain for single commands.
type chain struct {
	hook  *Hook
	next  redis.ProcessHook
	first bool
}

// Fresh returns a context under which every read goes to the key's primary by itself.
// Use it for a read that a lock guards, or that decides a write.
func Fresh(ctx context.Context) context.Context {
	return fresh.With(ctx)
}

// servable leaves a cancelled context to go-redis, which knows what to return.
func servable(ctx context.Context) bool {
	return ctx.Err() == nil && !fresh.Is(ctx)
}

// modeOf returns what the hook does on a chain.
func (h *Hook) modeOf(firstChain bool) int32 {
	mode := h.mode.Load()
	if firstChain || mode == closed {
		return mode
	}
	return counting
}

// process keeps little on the stack while a cold command is out. A new goroutine
// would otherwise have to grow its stack once more, which costs ten times the rest.
func (c *chain) process(ctx context.Context, cmd redis.Cmder) error {
	if get, ok := cmd.(*redis.StringCmd); ok {
		if key, ok := command.PlainGet(get.Args()); ok {
			return c.get(ctx, get, key)
		}
	}
	h, r := c.hook, parse(cmd)
	if h.mode.Load() == closed || !h.countCold(r) {
		return c.dispatch(ctx, r)
	}
	err := c.next(ctx, cmd)
	h.invalidateFor(r, false)
	h.settle(r, fromRedis)
	return err
}

// dispatch is the long way, which is right for every command.
func (c *chain) dispatch(ctx context.Context, r *request) error {
	h, cmd := c.hook, r.cmd
	if r.spec == command.Ping && c.caughtProbe(ctx, cmd) {
		return nil
	}
	mode := h.modeOf(c.first)
	switch {
	case mode == closed:
		return c.next(ctx, cmd)
	case mode == serving && r.spec.Is(command.Repeatable) && r.keys.Len() > 0:
		return c.read(ctx, r)
	case r.spec.Is(command.Stateful) && c.first && leavesState(h.single(), []redis.Cmder{cmd}, true):
		h.stopServing(connectionState)
	}

	var now moment
	h.count(r, &now)
	if r.known && mode == counting {
		h.probeSoon(ctx)
	}
	if r.hot != nil {
		if mode == rehearsing {
			defer h.rehearse(ctx, r, &now)()
		} else if mode == serving && !h.admit(r) {
			h.settle(r, refused)
			return ErrLimited
		}
		r.hot.blameRead(r, notRepeatable, !c.first)
	}
	err := c.send(ctx, r)
	h.invalidateFor(r, false)
	h.settle(r, fromRedis)
	return err
}

func (c *chain) send(ctx context.Context, r *request) error {
	if r.known {
		ctx = c.hook.marked(ctx, r)
	}
	return c.next(ctx, r.cmd)
}
