package cacheaside

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/heatsink/heatsink/internal/limit"
)

// limits admits loads under MaxLoads and LoadRate.
type limits struct {
	places  *semaphore.Weighted
	rate    *rate.Limiter
	maxWait time.Duration
	running atomic.Int64
}

func newLimits(maxLoads int, perSecond float64, maxWait time.Duration) *limits {
	l := &limits{places: semaphore.NewWeighted(int64(maxLoads)), rate: rate.NewLimiter(rate.Inf, 1), maxWait: maxWait}
	if perSecond > 0 {
		l.rate = limit.New(perSecond)
	}
	return l
}

// acquire reports whether a load may start, after which it must call release.
// The rate comes second, or loads that had waited for a place could start in a bunch.
func (l *limits) acquire(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, l.maxWait)
	defer cancel()
	if !l.places.TryAcquire(1) && l.places.Acquire(ctx, 1) != nil {
		return false
	}
	if !l.rate.Allow() && l.rate.Wait(ctx) != nil {
		l.places.Release(1)
		return false
	}
	l.running.Add(1)
	return true
}

func (l *limits) release() {
	l.running.Add(-1)
	l.places.Release(1)
}
