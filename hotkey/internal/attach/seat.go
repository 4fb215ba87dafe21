package attach

import (
	"context"
	"net"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/command"
)

// Handler makes the hook's function for each chain of hooks that it ends.
type Handler interface {
	Process(*Chain[redis.ProcessHook]) redis.ProcessHook
	Pipeline(*Chain[redis.ProcessPipelineHook]) redis.ProcessPipelineHook
}

// Chain is the end of one chain of hooks: what arrives here is what Redis gets.
type Chain[F any] struct {
	Next F
	// Pooled is whether this is known to be a chain of the client that AddHook
	// was called on, not of a Tx, Conn, clone, handshake or autopipeline.
	Pooled bool

	own  atomic.Bool // and that client is the right one, and this is no transaction
	site *Site
	seat *seat
	code uintptr // of the function that go-redis gave for Next
}

// Mode returns what the hook does on this chain.
func (c *Chain[F]) Mode() Mode {
	if mode := c.site.Mode(); c.own.Load() || mode == Closed {
		return mode
	}
	return Counting
}

// seat is one AddHook of ours. go-redis builds its chains at once, when nothing
// follows it, and anew at every later AddHook and for all that derives from the
// client. A chain whose next function has the code of the first's has nothing
// behind it either.
type seat struct {
	*post
	number int

	process               atomic.Pointer[Chain[redis.ProcessHook]]
	pipeline, transaction atomic.Pointer[Chain[redis.ProcessPipelineHook]]
	// The chains still to come of builds that began with DialHook. The others are
	// made for one call, as by an autopipeline, and end in a closure of go-redis.
	dueProcess, duePipelines atomic.Int64
}

func (s *seat) DialHook(next redis.DialHook) redis.DialHook {
	s.dueProcess.Add(1)
	s.duePipelines.Add(2)
	if s.process.Load() != nil || !s.site.Topology.Failover() {
		return next
	}
	// A deposed primary goes on answering, so only the client's own dials show
	// that Sentinel has named another.
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := next(ctx, network, addr)
		if err == nil {
			s.site.Topology.Dialed(conn.RemoteAddr().String())
			s.site.owner.Dialed(conn.RemoteAddr().String())
		}
		return conn, err
	}
}

func (s *seat) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	c := &Chain[redis.ProcessHook]{Next: next, site: s.site, seat: s, code: reflect.ValueOf(next).Pointer()}
	if s.readsReplicas() {
		c.Next = freshFromPrimary(next)
	}
	if c.Pooled = s.process.Load() == nil; c.Pooled && s.process.CompareAndSwap(nil, c) && s.post == s.site.root && s.number == 0 {
		s.site.adoptNodes()
	}
	if !s.followed(c.code == s.process.Load().code, &s.dueProcess) {
		return tellEarlierSeat(s, s.handler.Process(c), writes)
	}
	pass, caught := passOn(s, c.Next, next, writes), s.probesCaught.Load()
	return tellEarlierSeat(s, func(ctx context.Context, cmd redis.Cmder) error {
		if s == s.last.Load() && s.probesCaught.Load() < caught+2 {
			s.probeSoon(ctx) // a probe may have come before go-redis put this chain in force
		}
		if c.Probed(ctx, cmd) {
			return nil
		}
		return pass(ctx, cmd)
	}, writes)
}

func (s *seat) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	c := &Chain[redis.ProcessPipelineHook]{Next: next, site: s.site, seat: s, code: reflect.ValueOf(next).Pointer()}
	if s.readsReplicas() {
		c.Next = freshFromPrimaries(next)
	}
	// AddHook builds the chain for plain pipelines, then that for transactions.
	if c.Pooled = s.transaction.Load() == nil; c.Pooled && !s.pipeline.CompareAndSwap(nil, c) {
		s.transaction.Store(c)
	}
	if !s.followed(c.Pooled || c.code == s.pipeline.Load().code || c.code == s.transaction.Load().code, &s.duePipelines) {
		return tellEarlierSeat(s, s.handler.Pipeline(c), anyWrites)
	}
	return tellEarlierSeat(s, passOn(s, c.Next, next, func(cmds []redis.Cmder) bool {
		c.CheckState(cmds)
		return anyWrites(cmds)
	}), anyWrites)
}

// followed reports whether another hook may be behind a new chain.
func (s *seat) followed(endsLikeFirst bool, due *atomic.Int64) bool {
	n := due.Load()
	for n > 0 && !due.CompareAndSwap(n, n-1) {
		n = due.Load()
	}
	switch {
	case endsLikeFirst:
		return false
	case s != s.last.Load():
		return true
	case n == 0:
		return s.probeDue.Load()
	case s.number == maxSeats:
		s.site.Halt(tooManyHooks)
		return false
	}
	s.probeDue.Store(true)
	s.site.hooksChanged()
	return true
}

func writes(cmd redis.Cmder) bool {
	spec := command.Lookup(cmd.Args())
	return spec.Is(command.Write|command.Flush) || spec == command.Exec
}

func anyWrites(cmds []redis.Cmder) bool { return slices.ContainsFunc(cmds, writes) }

type laterSeatKey struct{ *post }

// seatQuestion travels with a write, and asks whether it reaches a later seat.
type seatQuestion struct {
	asker int
	found *atomic.Bool
}

// passOn is the hook where others follow it, which may yet change the keys. It
// leaves commands to a later seat of ours. A chain has none until the hook has
// moved, and that of a clone from before then never has; its writes are blind.
func passOn[C any](s *seat, asLast, next func(context.Context, C) error, writes func(C) bool) func(context.Context, C) error {
	var hasLaterSeat atomic.Bool
	return func(ctx context.Context, cmd C) error {
		switch {
		case hasLaterSeat.Load():
			return next(ctx, cmd)
		case writes(cmd):
			err := next(context.WithValue(ctx, laterSeatKey{s.post}, seatQuestion{s.number, &hasLaterSeat}), cmd)
			if !hasLaterSeat.Load() {
				s.site.wroteBlindly()
			}
			return err
		case s == s.last.Load():
			return asLast(ctx, cmd)
		}
		return next(ctx, cmd)
	}
}

// tellEarlierSeat answers a seatQuestion. If the write needs a new connection, the
// handshake brings the question down another chain from its start, which proves nothing.
func tellEarlierSeat[C any](s *seat, next func(context.Context, C) error, writes func(C) bool) func(context.Context, C) error {
	if s.number == 0 {
		return next
	}
	return func(ctx context.Context, cmd C) error {
		if q, asked := ctx.Value(laterSeatKey{s.post}).(seatQuestion); asked && q.asker < s.number && writes(cmd) {
			q.found.Store(true)
		}
		return next(ctx, cmd)
	}
}
