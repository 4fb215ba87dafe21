package hotkey

import (
	"context"
	"slices"
	"sync/atomic"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/internal/stripe"
	"github.com/heatsink/heatsink/internal/topology"
)

// nodeHook sits on each node client of a ClusterClient or Ring, whose own hooks
// see nothing of Watch, ForEachMaster and full-duplex autopipelines. It never
// serves. It counts, and invalidates for, what has not come through the Hook.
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

func (h *Hook) nodeHooks() []*nodeHook {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.nodes)
}

func (n *nodeHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (n *nodeHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := &nodeChain{n, next}
	n.hook.nodeChainsBuilt.Add(1)
	n.own.CompareAndSwap(nil, c)
	return c.process
}

func (c *nodeChain) process(ctx context.Context, cmd redis.Cmder) error {
	h, r := c.hook, parse(cmd)
	if r.spec == command.Ping && ctx.Value(probeKey{h}) != nil {
		c.claimOwn()
		return nil
	}
	if r.keys.Len() > 0 {
		c.commands.Add(1, 0)
	}
	counted := c.countedBefore(ctx, r)
	if !counted {
		h.count(r, new(moment))
	}
	err := c.next(ctx, cmd)
	if !counted {
		h.settle(r, fromRedis)
	}
	h.invalidateFor(r, false)
	return err
}

// countedBefore reports whether to take it that the command has come through the
// Hook. One with a mark also shows what other hooks on the node do.
func (c *nodeChain) countedBefore(ctx context.Context, r *request) bool {
	m, marked := ctx.Value(markKey{c.hook}).(*mark)
	if marked && m.request.cmd == r.cmd {
		c.claimOwn()
	}
	own := c == c.own.Load()
	if marked && own && m.rewritten(r, true) {
		c.hook.stopServing(nodeHookRewrites)
	}
	return marked || own
}

// claimOwn is for a chain that turns out to be the node client's own. If that
// is not the first, a hook was added after this one.
func (c *nodeChain) claimOwn() {
	if c.own.Load() != c {
		c.own.Store(c)
		c.hook.stopServing(hookFollows)
	}
}

// rewritten reports whether an earlier hook on the node has changed the marked
// command's key, in place or, if it came alone, in a new command. A cluster
// client makes new ones too, for some of the same keys.
func (m *mark) rewritten(arrived *request, alone bool) bool {
	sent := &m.request
	switch {
	case sent.cmd == nil || sent.spec != arrived.spec || arrived.keys.Len() == 0:
		return false
	case sent.cmd == arrived.cmd:
		return sent.firstKey != arrived.key(0)
	}
	for i := range sent.keys.Len() {
		if sent.key(i) == arrived.key(0) {
			return false
		}
	}
	return alone
}

func (n *nodeHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		h := n.hook
		n.commands.Add(len(cmds), 0)
		m, counted := ctx.Value(markKey{h}).(*mark)
		run := pipelineRun{hook: h, mode: counting}
		if !counted {
			run.plan(ctx, cmds)
		} else if m.request.cmd != nil && slices.Contains(cmds, m.request.cmd) && m.rewritten(parse(m.request.cmd), false) {
			h.stopServing(nodeHookRewrites)
		}
		if node := n.node.Value(); node != nil && run.stateful && leavesState(node.Options(), cmds, false) {
			h.stopServing(connectionState)
		}
		err := next(ctx, cmds)
		if !counted { // otherwise the Hook does this
			run.finish(cmds)
		}
		return err
	}
}
