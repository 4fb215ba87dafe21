package attach

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/bulk"
)

// OwnTimeout ends a command of the hook's own, on a client that goes by deadlines.
const OwnTimeout = 5 * time.Second

var errPanicked = errors.New("another hook panicked")

type markKey struct{ *Site }

// Mark returns a context that tells the hook on a node about a command. Context is marked.
func (s *Site) Mark(ctx context.Context, mark any) context.Context {
	return context.WithValue(ctx, markKey{s}, mark)
}

// MarkOf returns the mark, or nil.
func (s *Site) MarkOf(ctx context.Context) any { return ctx.Value(markKey{s}) }

// Context carries the hook's own commands, and ends with Close.
func (s *Site) Context() context.Context { return s.ctx }

// Own returns the client's own chain, or nil while that is unknown. It may send
// a command through the client to find out, so it is not for use inside a hook.
func (s *Site) Own() *Chain[redis.ProcessHook] {
	if s.root.own.Load() == nil && !s.root.probeLost.Load() && s.root.added() {
		s.root.sendProbe(context.Background())
	}
	if own := s.root.own.Load(); own != nil {
		return own.process.Load()
	}
	return nil
}

// FindOwn is Own for use inside a hook. It does not wait.
func (s *Site) FindOwn(ctx context.Context) {
	if s.root.own.Load() == nil {
		s.root.probeSoon(ctx)
	}
}

// Run runs commands on no caller's behalf, until the deadline unless it is zero.
//
// If they need a new connection, its handshake passes all hooks with a context
// that lacks a caller's values, and nobody else could recover a panic. go-redis
// loses the connection then, so no more are tried.
func (s *Site) Run(deadline time.Time, do func(context.Context) error) (err error) {
	if s.panicked.Load() {
		return errPanicked
	}
	defer func() {
		if recover() != nil {
			s.panicked.Store(true)
			s.Halt(hookPanicked)
			err = errPanicked
		}
	}()
	if deadline.IsZero() {
		return do(s.ctx)
	}
	ctx, cancel := context.WithDeadline(s.ctx, deadline)
	defer cancel()
	return do(ctx)
}

// Send sends a command as the client would, but past its hooks. Own must be known.
func (s *Site) Send(_ context.Context, cmd redis.Cmder) error {
	return s.Run(time.Now().Add(OwnTimeout), func(ctx context.Context) error { return s.Own().Next(ctx, cmd) })
}

// Ping sends a PING to a node from Primary, past its hooks.
func (s *Site) Ping(node *redis.Client) error {
	return s.Run(time.Now().Add(OwnTimeout), func(ctx context.Context) error {
		return s.postOf(node).own.Load().process.Load().Next(ctx, redis.NewStatusCmd(ctx, "ping"))
	})
}

// Pipeline sends commands to a node from Primary, past its hooks, and leaves the
// outcomes in them.
func (s *Site) Pipeline(node *redis.Client, cmds ...redis.Cmder) {
	p := s.postOf(node)
	p.commands.Add(len(cmds), 0)
	bulk.SpreadError(cmds, s.Run(time.Now().Add(OwnTimeout), func(ctx context.Context) error {
		return p.own.Load().pipeline.Load().Next(ctx, cmds)
	}))
}
