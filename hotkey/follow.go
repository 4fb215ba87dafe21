package hotkey

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/clock"
)

const followInterval = 250 * time.Millisecond

// followTopology keeps each key's watch on its primary. Servers send no message
// for a failover, or for a missing key whose slot has moved.
func (h *Hook) followTopology() {
	// What uses the network runs apart, one call at a time for each node, so
	// that a node that hangs holds up nothing else.
	var busy sync.Map
	apart := func(node *redis.Client, do func()) {
		if _, running := busy.LoadOrStore(node, true); !running {
			go func() {
				defer busy.Delete(node)
				do()
			}()
		}
	}
	clock.Every(h.ctx, followInterval, func() {
		keys := h.detector.hotKeys()
		if len(keys) > 0 {
			apart(nil, func() {
				h.topology.Load(h.ctx)
				h.topology.Locate(h.ctx)
			})
		}
		for _, k := range keys {
			h.followKey(k)
		}
		for node := range h.tracker.States() {
			// With every read absorbed, only a command shows that the client has
			// failed over, or been closed.
			if h.topology.Failover() || node.PoolStats().TotalConns == 0 {
				apart(node, func() { h.nodeFailed(node, h.ping(node)) })
			}
		}
		h.tracker.Sweep()
	})
}

func (h *Hook) followKey(k *hotKey) {
	watched := h.tracker.Node(&k.watch)
	if watched == nil {
		return
	}
	if h.mode.Load() != serving || !k.rule.Load().local() {
		h.tracker.Release(&k.watch)
		k.doubt(noCause)
	} else if node, err := h.primary(k.name); err == nil && node != watched {
		h.tracker.Arm(&k.watch, node)
		k.doubt(causeTopology)
	}
}

func (h *Hook) primary(key string) (*redis.Client, error) {
	node, err := h.topology.Primary(h.ctx, key)
	if err != nil && !errors.Is(err, redis.ErrClosed) {
		h.topology.Reload(h.ctx)
		return nil, fmt.Errorf("%w: %w", errNoRoute, err)
	}
	return node, err
}

func (h *Hook) ping(node *redis.Client) error {
	send := node.Process
	if !h.topology.Sharded() {
		send = h.root.Load().next
	}
	return h.runOwn(ownDeadline(), func(ctx context.Context) error { return send(ctx, redis.NewStatusCmd(ctx, "ping")) })
}

// nodeFailed reacts to the error of a command that went straight to a node, as
// the client would have.
func (h *Hook) nodeFailed(node *redis.Client, err error) {
	_, moved := redis.IsMovedError(err)
	switch {
	// One ErrClosed may be that of a connection that a failover closed.
	case errors.Is(err, redis.ErrClosed) && errors.Is(h.ping(node), redis.ErrClosed):
		if !h.topology.Sharded() {
			h.stopServing(clientClosed)
		}
		h.tracker.Drop(node)
		h.invalidateAll(causeTopology)
	case moved || isOutage(err):
		h.topology.Reload(h.ctx)
	}
}

func (h *Hook) linkChanged(node *redis.Client, state tracking.State, cause error) {
	addr := h.topology.Addr(node)
	if !h.topology.Sharded() {
		h.onReplica.Store(state == tracking.Replica)
	}
	switch state {
	case tracking.Up:
		h.log(slog.LevelInfo, "tracking is up", "node", addr)
	case tracking.Replica:
		h.topology.Reload(h.ctx)
		for _, k := range h.detector.hotKeys() {
			if h.tracker.Node(&k.watch) == node {
				k.doubt(causeTopology)
			}
		}
		h.log(slog.LevelError, "not caching: MaxStale needs a primary, and this node is a replica", "node", addr)
	default:
		h.topology.Reload(h.ctx)
		h.log(slog.LevelWarn, "tracking is "+string(state)+"; only MaxStale bounds staleness", "node", addr, "error", cause)
	}
}
