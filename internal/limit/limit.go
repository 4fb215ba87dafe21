// Package limit is what the hook's and cacheaside's rate limits share.
package limit

import (
	"context"
	"errors"

	"golang.org/x/time/rate"
)

// ErrExceeded is hotkey.ErrLimited, for packages that must know it without
// importing the hook.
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

// Exempt returns a context whose commands the hook never refuses.
func Exempt(ctx context.Context) context.Context { return context.WithValue(ctx, exemptKey{}, true) }

// IsExempt reports whether ctx comes from Exempt.
func IsExempt(ctx context.Context) bool { return ctx.Value(exemptKey{}) != nil }
