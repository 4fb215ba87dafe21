package hotkey

import (
	"context"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/stripe"
	"github.com/heatsink/heatsink/internal/topology"
)

// nodeHook sits on each node client of a ClusterClient or Ring, whose own hooks
// see nothing of Watch, ForEachMaster and full-duplex autopipelines. It never
// serves. It invalidates for every write, and counts what has not come through
// the Hook.
type nodeHook struct {
	hook     *Hook
	node     weak.Pointer[redis.Client]
	addr     string
	own      atomic.Pointer[nodeChain] // the chain of the node client itself
	commands stripe.Counter
}

type nodeChain struct {
	*nodeHook
	next redis.ProcessHook
}

// mark tells node hooks that the Hook has counted a command, and which it was.
// It costs an allocation, so single commands for cold keys go without.
type mark struct {
	request request
}

type markKey struct{ hook *Hook }

func (h *Hook) marked(ctx context.Context, r *request) context.Context {
	if !h.topology.Sharded() {
		return ctx
	}
	m := &mark{}
	if r != nil {
		m.request = *r
	}
	return context.WithValue(ctx, markKey{h}, m)
}

// adoptNode runs under locks of go-redis and the topology.
func (h *Hook) adoptNode(node *redis.Client) {
	if h.ctx.Err() != nil {
		return
	}
	if topology.HasBuiltInCache(node) {
		h.stopServing(builtInCache)
	}
	n := &nodeHook{hook: h, node: weak.Make(node), addr: node.Options().Addr}
	node.AddHook(n)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.nodes = append(slices.DeleteFunc(h.nodes, func(n *nodeHook) bool { return n.node.Value() == nil }), n)
}

func (n *nodeHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (n *nodeHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := &nodeChain{n, next}
	n.own.CompareAndSwap(nil, c)
	return c.process
}

func (c *nodeChain) process(ctx context.Context, cmd redis.Cmder) error {
	h, r := c.hook, parse(cmd)
	if r.keys.Len() > 0 {
		c.commands.Add(1, 0)
	}
	m, counted := ctx.Value(markKey{h}).(*mark)
	if counted {
		c.checkPassage(&m.request, &r)
	}
	if counted = counted || c == c.own.Load(); !counted {
		h.count(&r, new(moment))
	}
	err := c.next(ctx, cmd)
	if !counted {
		h.settle(&r, fromRedis, new(moment))
	}
	h.invalidateFor(&r, false)
	return err
}

// checkPassage looks for other hooks on the node that could make one caller's
// reply wrong for another.
func (c *nodeChain) checkPassage(sent, arrived *request) {
	switch {
	case sent.spec != arrived.spec || sent.keys.Len() != 1 || arrived.keys.Len() != 1:
	case c != c.own.Load() && sent.cmd == arrived.cmd:
		c.own.Store(c)
		c.hook.stopServing(hookFollows)
	case c == c.own.Load() && sent.firstKey != arrived.key(0):
		c.hook.stopServing(nodeHookRewrites)
	}
}

func (n *nodeHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		h := n.hook
		n.commands.Add(len(cmds), 0)
		counted := ctx.Value(markKey{h}) != nil
		if !counted {
			var now moment
			for _, cmd := range cmds {
				r := parse(cmd)
				h.count(&r, &now)
			}
		}
		err := next(ctx, cmds)
		h.invalidateForAll(cmds)
		if !counted {
			h.settleAll(cmds, true)
		}
		return err
	}
}
