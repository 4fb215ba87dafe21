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
	chainsBuilt, pipelinesBuilt, dialersBuilt, nodeChainsBuilt atomic.Int64

	root          atomic.Pointer[chain] // where the latest probe arrived
	firstPipeline atomic.Pointer[pipelineChain]
	probeDue      atomic.Bool
	probeLost     atomic.Bool
	probesCaught  atomic.Int64
	probedBuilds  atomic.Int64
	probe         atomic.Pointer[redis.StatusCmd]
}

type probeKey struct{ hook *Hook }

// ProcessHook implements redis.Hook.
func (h *Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := &chain{hook: h, next: freshFromPrimary(h.client, next), first: h.chainsBuilt.Add(1) == 1}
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
	c := &pipelineChain{hook: h, next: freshFromPrimaries(h.client, next), first: n == 1, pooled: n <= 2}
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
// an earlier hook may hold a lock around this call. The caller's context values
// go along only if a probe without them was lost, as to a hook that insists on some.
func (h *Hook) probeSoon(ctx context.Context) {
	if !h.probeDue.Load() || !h.probeDue.Swap(false) {
		return
	}
	if !h.probeLost.Load() {
		ctx = context.Background()
	}
	go h.sendProbe(ctx)
}

// sendProbe's PING reaches the server only if the hook is not on the client.
func (h *Hook) sendProbe(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeTimeout)
	defer cancel()
	ctx = context.WithValue(ctx, probeKey{h}, true)
	builds, caught := h.builds(), h.probesCaught.Load()
	defer func() {
		_ = recover() // an earlier hook's panic means only that the probe is lost
		if h.probesCaught.Load() == caught {
			h.probeLost.Store(true)
		} else {
			h.probedBuilds.Store(builds)
		}
	}()
	for _, n := range h.nodeHooks() {
		if node := n.node.Value(); node != nil {
			node.Ping(ctx)
		}
	}
	cmd := redis.NewStatusCmd(ctx, "ping")
	h.probe.Store(cmd)
	_ = h.client.Process(ctx, cmd)
}

func (h *Hook) builds() int64 { return h.chainsBuilt.Load() + h.nodeChainsBuilt.Load() }

// scheduleProbe is called once a second. Any new chain may be that of a later
// AddHook, which the hits of Hook.Get would never notice.
func (h *Hook) scheduleProbe(anyHot bool) {
	root := h.root.Load()
	h.probeDue.Store(root == nil || root.first && h.builds() != h.probedBuilds.Load())
	if root != nil && anyHot && !h.probeLost.Load() {
		h.probeSoon(context.Background())
	}
}

// caughtProbe knows a probe by its context or by the command, as an earlier hook
// may have replaced either.
func (c *chain) caughtProbe(ctx context.Context, cmd redis.Cmder) bool {
	h := c.hook
	if ctx.Value(probeKey{h}) == nil && cmd != h.probe.Load() {
		return false
	}
	h.probesCaught.Add(1)
	if !c.first {
		h.stopServing(hookFollows)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.root.Store(c)
	h.updateMode()
	return true
}
