// Package limit is what the hook's and cacheaside's rate limits share.
package limit

import (
	"errors"

	"golang.org/x/time/rate"
)

// ErrExceeded is hotkey.ErrLimited, for packages that must tell it from an
// outage without importing the hook.
var ErrExceeded = errors.New("hotkey: the key is over its limit")

// burstSeconds is how much of a limit may be used at once.
const burstSeconds = 0.1

// New returns a limiter for a rate above zero.
func New(perSecond float64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(perSecond), int(min(max(perSecond*burstSeconds, 1), 1<<30)))
}
