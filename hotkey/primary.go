package hotkey

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/fresh"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

// forPrimary is a read that a cluster client sends to the primary. go-redis has
// no option for that, but it takes a name that is not in its table for a write's.
type forPrimary struct{ redis.Cmder }

func (c forPrimary) Name() string { return strings.ToUpper(c.Cmder.Name()) }

// toPrimary returns nil unless cmd reads keys.
func toPrimary(cmd redis.Cmder) redis.Cmder {
	r := parse(cmd)
	if r.keys.Len() == 0 || r.spec.Is(command.Write) {
		return nil
	}
	cmd.SetFirstKeyPos(int8(r.keys.At(0)))
	return forPrimary{cmd}
}

func readsReplicas(client redis.UniversalClient) bool {
	cluster, ok := client.(*redis.ClusterClient)
	return ok && cluster.Options().ReadOnly
}

// freshFromPrimary returns next, with reads under Fresh kept away from Redis replicas.
func freshFromPrimary(client redis.UniversalClient, next redis.ProcessHook) redis.ProcessHook {
	if !readsReplicas(client) {
		return next
	}
	return func(ctx context.Context, cmd redis.Cmder) error {
		if fresh.Is(ctx) {
			if routed := toPrimary(cmd); routed != nil {
				cmd = routed
			}
		}
		return next(ctx, cmd)
	}
}

// freshFromPrimaries is freshFromPrimary for pipelines, which go to replicas only as a whole.
func freshFromPrimaries(client redis.UniversalClient, next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	if !readsReplicas(client) {
		return next
	}
	return func(ctx context.Context, cmds []redis.Cmder) error {
		all := fresh.Is(ctx)
		for i, cmd := range cmds {
			if queued := reply.QueuedContext(cmd); !all && (queued == nil || !fresh.Is(queued)) {
				continue
			}
			if routed := toPrimary(cmd); routed != nil {
				cmds = slices.Clone(cmds)
				cmds[i] = routed
				break
			}
		}
		return next(ctx, cmds)
	}
}
