package hotkey

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/bulk"
	"github.com/heatsink/heatsink/internal/clock"
)

// readKey reads the key itself, from its primary, with its TTL.
func (h *Hook) readKey(v *variant) (reply.Reply, time.Duration, error) {
	node, err := h.primary(v.key.name)
	if err != nil {
		return reply.Reply{}, 0, err
	}
	for wasMissing := false; ; wasMissing = true {
		// The TTL is read second, so that it cannot be that of an older value.
		read, pttl := v.template.Cmd(h.ctx), redis.NewIntCmd(h.ctx, "pttl", v.key.name)
		h.sendPipeline(node, read, pttl)
		value, ok := reply.Take(read, read.Err())
		if err = pttl.Err(); !ok {
			err = read.Err()
		}
		switch ttl := pttl.Val(); {
		case err != nil:
			h.nodeFailed(node, err)
			return value, 0, err
		case ttl >= 0:
			return value, time.Duration(min(ttl, clock.Forever.Milliseconds())) * time.Millisecond, nil
		case ttl == -1 || wasMissing || v.args[0] == "get" && value.Err() != nil:
			return value, clock.Forever, nil
		}
		// The key may have expired between the two. It is missing now, so read again.
	}
}

// sendPipeline leaves the outcome in the commands.
func (h *Hook) sendPipeline(node *redis.Client, cmds ...redis.Cmder) {
	err := h.runOwn(ownDeadline(), func(ctx context.Context) error {
		if h.topology.Sharded() {
			pipe := node.Pipeline()
			_ = pipe.BatchProcess(ctx, cmds...)
			_, err := pipe.Exec(ctx)
			return err
		}
		return h.firstPipeline.Load().next(ctx, cmds)
	})
	bulk.SpreadError(cmds, err)
}

// readCopy returns nil unless a copy on another shard answers. v may be nil.
func (h *Hook) readCopy(v *variant, timed bool) *copies.Copy {
	if v == nil {
		return nil
	}
	// After MaxStale, no copy is left from before the key was unsettled.
	r := v.key.rule.Load()
	if r.Replicas == 0 || v.key.retired.Load() || clock.Now() < time.Duration(v.key.unsettledAt.Load())+r.MaxStale {
		return nil
	}
	read := copies.Read{Key: v.key.name, Signature: v.signature, Template: &v.template, MaxStale: r.MaxStale, Copies: r.Replicas}
	return h.copies.Get(&v.placement, read, timed, func() (reply.Reply, time.Duration, error) {
		if !v.key.charge() {
			return reply.Reply{}, 0, ErrLimited
		}
		return h.readKey(v)
	})
}
