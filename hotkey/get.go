package hotkey

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
)

// Get is the client's Get without a command object: it does not allocate when
// the key is answered from memory. Hooks that were added before this one do not
// see it, so key must be the name that Redis knows.
func (h *Hook) Get(ctx context.Context, key string) (string, error) {
	if rec, _ := h.detector.find(key); h.mode.Load() == serving {
		if hit := h.localGet(ctx, rec); hit != nil {
			return hit.Text(), hit.Err()
		}
	}
	if h.root.Load() == nil && h.chainsBuilt.Load() > 0 && !h.probeLost.Load() {
		h.sendProbe(ctx)
	}
	root := h.root.Load()
	if root == nil {
		return h.client.Get(ctx, key).Result()
	}
	h.probeSoon(ctx)
	cmd := redis.NewStringCmd(ctx, "get", key)
	err := root.process(ctx, cmd)
	return cmd.Val(), err
}

// get is the short way for the two commonest cases of the commonest command: a
// cold key, and a hit. The long way would do the same for them.
func (c *chain) get(ctx context.Context, cmd *redis.StringCmd, key string) error {
	h := c.hook
	rec, hash := h.detector.find(key)
	mode := h.modeOf(c.first)
	if rec == nil && mode != closed {
		h.countKey(key, nil, hash, traffic{reads: 1}, new(moment))
		err := c.next(ctx, cmd)
		h.stats.requests[fromRedis].Add(1, 0)
		if h.notable(reply.Size{Bytes: len(cmd.Val())}) {
			h.weighCold(cmd)
		}
		return err
	}
	if mode == serving {
		if hit := h.localGet(ctx, rec); hit != nil {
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
func (h *Hook) weighCold(cmd redis.Cmder) { h.weigh(parse(cmd), fromRedis, new(moment)) }

// localGet returns nil unless a fresh entry answers. rec may be nil.
func (h *Hook) localGet(ctx context.Context, rec *record) *reply.Reply {
	k := rec.ifHot()
	if k == nil {
		return nil
	}
	e := h.freshEntry(k, k.findGet(), clock.Now())
	if e == nil || !servable(ctx) {
		return nil
	}
	k.hits.Add(1, e.Value.Size.Bytes)
	return &e.Value.Reply
}
