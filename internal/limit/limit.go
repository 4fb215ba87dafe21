// Package limit is what the hook's and cacheaside's rate limits share.
package limit

import (
	"context"
	"errors"

	"golang.org/x/time/rate"
)

// ErrExceeded is hotkey.ErrLimited.
var ErrExceeded = errors.New("hotkey: the key is over its limit")

// burstSeconds is how much of a limit may be used at once.
const burstSeconds = 0.1

// Limiter counts against one limit.
type Limiter = rate.Limiter

// New returns a Limiter for a rate above zero.
func New(perSecond float64) *Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), int(min(max(perSecond*burstSeconds, 1), 1<<30)))
}

type exemptKey struct{}

// Exempt returns a context for the commands of our own packages, which the hook
// never refuses, and whose writes show at once under LagOwnWrites too. It must not
// reach a user's callback.
func Exempt(ctx context.Context) context.Context { return &Exempted{ctx} }

// Exempted is the context of Exempt, for a caller that has room for it in another
// allocation.
type Exempted struct{ context.Context }

// Value implements context.Context.
func (e *Exempted) Value(key any) any {
	if key == (exemptKey{}) {
		return true
	}
	return e.Context.Value(key)
}

// IsExempt reports whether ctx comes from Exempt.
func IsExempt(ctx context.Context) bool { return ctx.Value(exemptKey{}) != nil }
