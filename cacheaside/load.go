package cacheaside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/heatsink/heatsink/cacheaside/internal/breaker"
	"github.com/heatsink/heatsink/internal/clock"
)

// noLease is the token of a load that stores nothing.
const noLease = ""

// loadUnleased answers flights without Redis. With no way to hear of
// invalidations, callers share only a load that starts after they came.
func (c *Cache[V]) loadUnleased(ctx context.Context, flights []*flight) {
	if len(flights) == 0 {
		return
	}
	if leaders := c.unleased.join(flights); len(leaders) > 0 {
		c.background(ctx, func(ctx context.Context) {
			c.unleased.take(leaders, func() { c.load(ctx, noLease, leaders) })
		})
	}
}

// load finishes the flights, whose leases token holds.
func (c *Cache[V]) load(ctx context.Context, token string, flights []*flight) {
	if len(flights) == 0 {
		return
	}
	if token != noLease {
		defer c.watch(ctx, token, flights)()
	}
	if len(flights) == 1 || c.cfg.LoadMany != nil {
		c.storeAndFinish(ctx, token, flights, c.fetch(ctx, keysOf(flights)))
		return
	}
	// A batch leaves room for other callers, and once refused does not queue again.
	var loads errgroup.Group
	loads.SetLimit((c.cfg.MaxLoads + 1) / 2)
	var refused atomic.Bool
	for one := range slices.Chunk(flights, 1) {
		loads.Go(func() error {
			outcomes := []outcome{{err: ErrOverloaded}}
			if !refused.Load() {
				outcomes = c.fetch(ctx, keysOf(one))
			}
			if outcomes[0].overloaded() {
				refused.Store(true)
			}
			c.storeAndFinish(ctx, token, one, outcomes)
			return nil
		})
	}
	_ = loads.Wait()
}

// watch renews the leases of unfinished flights until it is stopped.
func (c *Cache[V]) watch(ctx context.Context, token string, flights []*flight) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	c.work.Go(func() {
		clock.Every(ctx, c.cfg.Lease/4, func() {
			_, held := partition(flights, func(f *flight) bool { return f.ended() || c.breakers.Open(f.key) })
			for i, cmd := range c.leases.Renew(ctx, token, keysOf(held)) {
				if cmd.Err() != nil && ctx.Err() == nil {
					c.failed(held[i].key, cmd.Err())
				}
			}
		})
	})
	return stop
}

// storeAndFinish finishes the flights only after Redis has their outcomes, so that a
// caller's next Get finds the value, or no lease.
func (c *Cache[V]) storeAndFinish(ctx context.Context, token string, flights []*flight, outcomes []outcome) {
	if token == noLease {
		c.stats.unleased.Add(int64(len(flights)))
		for i, f := range flights {
			outcomes[i].unstored = cmp.Or(f.unstored, errUnleased)
		}
	} else {
		c.store(context.WithoutCancel(ctx), token, flights, outcomes)
	}
	for i, f := range flights {
		c.holders.Delete(holding{f.key, token})
		f.finish(outcomes[i])
	}
}

// store turns each lease into an entry, or gives it up.
func (c *Cache[V]) store(ctx context.Context, token string, flights []*flight, outcomes []outcome) {
	var loaded, failed, unattempted []int
	for i, o := range outcomes {
		switch {
		case c.breakers.Open(flights[i].key):
			outcomes[i].unstored = errRedisDown
		case o.storable():
			loaded = append(loaded, i)
		case errors.Is(o.err, ErrLoadFailed):
			failed = append(failed, i)
		default:
			unattempted = append(unattempted, i)
		}
	}
	send := func(indexes []int, script func(keys []string) []*redis.Cmd) {
		keys := make([]string, len(indexes))
		for j, i := range indexes {
			keys[j] = flights[i].key
		}
		for j, cmd := range script(keys) {
			if held, err := cmd.Bool(); err != nil {
				c.failed(keys[j], err)
				o := &outcomes[indexes[j]]
				// Otherwise every key would go to the loader for ever, and nobody would know.
				if o.unstored = err; o.storable() && breaker.Denied(err) {
					o.err = fmt.Errorf("cacheaside: %w", err)
				}
			} else if !held {
				c.stats.leasesLost.Add(1)
			}
		}
	}
	send(loaded, func(keys []string) []*redis.Cmd {
		return c.leases.Fill(ctx, token, keys, func(j int) (string, time.Duration) { return c.entryOf(outcomes[loaded[j]]) })
	})
	send(failed, func(keys []string) []*redis.Cmd { return c.leases.Release(ctx, token, keys, true) })
	send(unattempted, func(keys []string) []*redis.Cmd { return c.leases.Release(ctx, token, keys, false) })
}
