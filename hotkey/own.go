package hotkey

import (
	"context"
	"errors"
	"time"
)

// ownTimeout ends a command of the hook's own, on a client that goes by deadlines.
const ownTimeout = 5 * time.Second

var errPanicked = errors.New("another hook panicked")

// runOwn runs commands on no caller's behalf, until the deadline unless it is zero.
//
// If they need a new connection, its handshake passes all hooks with a context
// that lacks a caller's values, and nobody else could recover a panic. go-redis
// loses the connection then, so no more are tried.
func (h *Hook) runOwn(deadline time.Time, do func(ctx context.Context) error) (err error) {
	if h.panicked.Load() {
		return errPanicked
	}
	defer func() {
		if recover() != nil {
			h.panicked.Store(true)
			h.stopServing(hookPanicked)
			err = errPanicked
		}
	}()
	if deadline.IsZero() {
		return do(h.ctx)
	}
	ctx, cancel := context.WithDeadline(h.ctx, deadline)
	defer cancel()
	return do(ctx)
}

func ownDeadline() time.Time { return time.Now().Add(ownTimeout) }
