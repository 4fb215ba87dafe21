package batch

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
)

// retry gives a call the attempts that go-redis would have had left after its
// first. again sends the call, with first in place of its first command.
func (q *Queue) retry(c *call, err error, again func(first redis.Cmder) error) error {
	if err == nil || q.Options.MaxRetries <= 0 || !retryable(err) || c.noRetry() {
		return err
	}
	setErrors(c.cmds, nil) // a JSONCmd with an error does not read its reply
	c.Result = Result{}
	if err := clock.Sleep(c.ctx, firstBackoff(q.Options)); err != nil {
		return err
	}
	return again(&rationed{c.cmds[0], q.Options.MaxRetries - 1})
}

// rationed is a command with fewer retries than the client's. go-redis asks before each.
type rationed struct {
	redis.Cmder
	retries int
}

func (r *rationed) NoRetry() bool {
	r.retries--
	return r.retries < 0
}

func (c *call) noRetry() bool { return slices.ContainsFunc(c.cmds, redis.Cmder.NoRetry) }

func firstBackoff(o *redis.Options) time.Duration {
	if o.MinRetryBackoff <= 0 {
		return 0
	}
	return min(o.MinRetryBackoff+rand.N(2*o.MinRetryBackoff), o.MaxRetryBackoff)
}

// retryable is go-redis's own policy, which it does not export.
func retryable(err error) bool {
	if isReply(err) {
		return !errors.Is(err, redis.Nil) && (redis.IsLoadingError(err) || redis.IsReadOnlyError(err) || redis.IsMasterDownError(err) ||
			redis.IsClusterDownError(err) || redis.IsTryAgainError(err) || redis.IsNoReplicasError(err) || redis.IsMaxClientsError(err) ||
			strings.Contains(err.Error(), "-READONLY ")) // from a script, before Redis 7
	}
	_, network := errors.AsType[net.Error](err)
	return network && !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// neverSent reports whether a batch failed for want of a connection.
func neverSent(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	return op != nil && op.Op == "dial" || errors.Is(err, context.Canceled) || errors.Is(err, errPanicked) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) || errors.Is(err, redis.ErrClosed)
}

func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

func redirected(err error) bool {
	_, moved := redis.IsMovedError(err)
	_, ask := redis.IsAskError(err)
	return moved || ask
}

// final hides its cause, so that no client repeats the command. It is the error
// of an increment whose sum may have been applied.
type final struct{ cause error }

func (f final) Error() string { return f.cause.Error() }

// Reveal returns an error of Do as the application is to see it.
func Reveal(err error) error {
	if f, ok := errors.AsType[final](err); ok {
		return f.cause
	}
	return err
}
