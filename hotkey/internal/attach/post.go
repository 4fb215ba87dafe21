package attach

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/stripe"
)

const (
	// maxSeats ends the race with another hook that wants to be last.
	maxSeats = 16

	probeInterval = 250 * time.Millisecond
	probeTimeout  = time.Second
)

// post keeps the hook last on one client, which may be a node of another.
//
// Nothing in a command says which chain it is on. So the post sends a probe
// through the client and swallows it. If it comes down the first chain of the
// last seat, that chain is the client's own. If it comes down another, a hook was
// added since, and the post takes a new seat behind it.
type post struct {
	site     *Site
	handler  Handler
	client   func() redis.UniversalClient // nil for a node that is gone
	options  *redis.Options               // nil for a sharded client
	commands stripe.Counter
	// The queues of the application's commands and of ours; nil for a sharded client.
	queue, ownQueue *batch.Queue

	last, own atomic.Pointer[seat] // own is the latest that is known to be on the client

	probe                  atomic.Pointer[probe]
	probedAt, probesCaught atomic.Int64
	probeDue, probeLost    atomic.Bool
	absent                 atomic.Bool // a probe went through to the server
}

type probe struct {
	cmd     redis.Cmder
	arrived atomic.Pointer[Chain[redis.ProcessHook]]
}

type probeKey struct{ *post }

// Probed reports whether cmd is a probe, which must then not be sent. It knows
// one by its context or by the command, as another hook may have replaced either.
func (c *Chain[F]) Probed(ctx context.Context, cmd redis.Cmder) bool {
	p, marked := ctx.Value(probeKey{c.seat.post}).(*probe)
	if !marked {
		p = c.seat.probe.Load()
	}
	if p == nil || !marked && cmd != p.cmd || c.seat != c.seat.last.Load() {
		return false
	}
	p.arrived.Store(any(c).(*Chain[redis.ProcessHook]))
	return true
}

// probeSoon uses another goroutine, since an earlier hook may hold a lock around
// this call. The caller's context values go along only if a probe without them
// was lost, as to a hook that insists on some.
func (p *post) probeSoon(ctx context.Context) {
	interval := probeTimeout
	if !p.probeLost.Load() {
		ctx, interval = context.Background(), probeInterval
	}
	now, last := clock.Now(), p.probedAt.Load()
	if now-time.Duration(last) >= interval && p.added() && p.probedAt.CompareAndSwap(last, int64(now)) {
		go p.sendProbe(ctx)
	}
}

// added reports whether the hook has been added to any client, and is not closed.
func (p *post) added() bool {
	return p.last.Load().transaction.Load() != nil && p.site.ctx.Err() == nil
}

func (p *post) sendProbe(ctx context.Context) {
	client := p.client()
	if client == nil {
		return
	}
	sent := &probe{}
	ctx, cancel := context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), probeKey{p}, sent), probeTimeout)
	defer cancel()
	sent.cmd = redis.NewStatusCmd(ctx, "ping")
	p.probe.Store(sent)
	defer func() {
		_ = recover() // another hook's panic means only that the probe is lost
		c := sent.arrived.Load()
		switch p.probeLost.Store(c == nil); {
		case c == nil:
		case c.Pooled:
			p.probesCaught.Add(1)
			p.probeDue.Store(false)
			p.takeOwn(c.seat)
		default:
			p.addSeat(client, c.seat)
		}
	}()
	p.absent.Store(client.Process(ctx, sent.cmd) == nil && sent.arrived.Load() == nil)
}

// addSeat does nothing unless after is still the last, or nil for none.
func (p *post) addSeat(client redis.UniversalClient, after *seat) {
	s := &seat{post: p}
	if after != nil {
		s.number = after.number + 1
	}
	if p.last.CompareAndSwap(after, s) {
		p.probeDue.Store(false)
		if client.AddHook(s); after != nil {
			p.site.hooksChanged()
		}
		p.takeOwn(s)
	}
}

func (p *post) takeOwn(s *seat) {
	s.process.Load().own.Store(true)
	s.pipeline.Load().own.Store(true)
	p.site.change(func() { p.own.Store(s) })
}
