package hotkey

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const probeTimeout = time.Second

// attachment finds out which of the hook's chains is the client's own.
//
// go-redis builds a chain for the client at AddHook, anew at every later
// AddHook, and one for each Tx, Conn, clone and autopipeline batch. Nothing in a
// command tells them apart. So the hook sends a probe through the client and
// swallows it. It serves only if the probe comes down the first chain that was
// ever built, and only on that chain.
type attachment struct {
	chainsBuilt, pipelinesBuilt, dialersBuilt atomic.Int64

	root          atomic.Pointer[chain] // where the latest probe arrived
	firstPipeline atomic.Pointer[pipelineChain]
	probeDue      atomic.Bool
	probedBuilds  atomic.Int64
	probe         atomic.Pointer[redis.StatusCmd]
}

type probeKey struct{ hook *Hook }

// ProcessHook implements redis.Hook.
func (h *Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := &chain{hook: h, next: next, first: h.chainsBuilt.Add(1) == 1}
	if c.first && h.topology.Sharded() {
		h.topology.OnEveryNode(h.adoptNode)
		go h.topology.Load(h.ctx)
	}
	return c.process
}

// ProcessPipelineHook implements redis.Hook.
func (h *Hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	// AddHook builds the chain for plain pipelines, then that for transactions.
	n := h.pipelinesBuilt.Add(1)
	c := &pipelineChain{hook: h, next: next, first: n == 1, pooled: n <= 2}
	if c.first {
		h.firstPipeline.Store(c)
	}
	return c.process
}

// DialHook implements redis.Hook.
func (h *Hook) DialHook(next redis.DialHook) redis.DialHook {
	if h.dialersBuilt.Add(1) > 1 || !h.topology.Failover() {
		return next
	}
	// A deposed primary goes on answering, so only the client's own dials show
	// that Sentinel has named another.
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err == nil {
			h.topology.Dialed(conn.RemoteAddr().String())
			h.tracker.Redial(conn.RemoteAddr().String())
		}
		return conn, err
	}
}

// probeSoon sends a probe if one is due. It does so on another goroutine, since
// an earlier hook may hold a lock around this call, and with the caller's
// context values, since an earlier hook may insist on them.
func (h *Hook) probeSoon(ctx context.Context) {
	if h.probeDue.Load() && h.probeDue.Swap(false) {
		go h.sendProbe(ctx)
	}
}

// sendProbe's PING reaches the server only if the hook is not on the client.
func (h *Hook) sendProbe(ctx context.Context) {
	defer func() { _ = recover() }() // an earlier hook's panic means only that the probe is lost
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	ctx = context.WithValue(ctx, probeKey{h}, true)
	cmd := redis.NewStatusCmd(ctx, "ping")
	h.probedBuilds.Store(h.chainsBuilt.Load())
	h.probe.Store(cmd)
	_ = h.client.Process(ctx, cmd)
}

// scheduleProbe is called once a second.
func (h *Hook) scheduleProbe() {
	root := h.root.Load()
	h.probeDue.Store(root == nil || root.first && h.chainsBuilt.Load() != h.probedBuilds.Load())
}

// caughtProbe knows a probe by its context or by the command, as an earlier hook
// may have replaced either.
func (c *chain) caughtProbe(ctx context.Context, cmd redis.Cmder) bool {
	h := c.hook
	if ctx.Value(probeKey{h}) == nil && cmd != h.probe.Load() {
		return false
	}
	if !c.first {
		h.stopServing(hookFollows)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.root.Store(c)
	h.updateMode()
	return true
}
