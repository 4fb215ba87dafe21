package cacheaside

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/heatsink/heatsink/cacheaside/internal/breaker"
)

// BuildFilter adds keys, which must be all that exist, to the Filter and puts it
// in force. The sequence must not read the database before it is ranged over,
// nor from a replica that lags: a row from before that moment must be in it.
//
// Any number of processes may call it, at any time. A filter of the same size
// is added to and stays in force; one of another size is replaced. To drop the
// keys of deleted rows, delete Filter.Key first. After an eviction, a restart, a
// failover or a move of its slot, the filter lets everything through until it is
// built again.
func (c *Cache[V]) BuildFilter(ctx context.Context, keys iter.Seq2[string, error]) error {
	if err := c.check(); err != nil {
		return err
	}
	if c.filter == nil {
		return errors.New("cacheaside: BuildFilter needs Config.Filter")
	}
	if err := c.filter.Build(ctx, keys); err != nil {
		return fmt.Errorf("cacheaside: building the filter: %w", err)
	}
	return nil
}

// applyFilter finishes the flights that the filter rejects or is denied for, and returns the others.
func (c *Cache[V]) applyFilter(ctx context.Context, flights []*flight) (passed []*flight) {
	if c.filter == nil {
		return flights
	}
	var rejected []bool
	if !c.breakers.Open(c.cfg.Filter.Key) {
		var err error
		if rejected, err = c.filter.Rejects(ctx, keysOf(flights)); err != nil {
			c.failed(c.cfg.Filter.Key, err)
			if breaker.Denied(err) {
				for _, f := range flights {
					f.finish(outcome{err: fmt.Errorf("cacheaside: checking the filter: %w", err)})
				}
				return nil
			}
		}
	}
	if rejected == nil {
		c.stats.filterChecks[filterUnavailable].Add(int64(len(flights)))
		return flights
	}
	for i, f := range flights {
		if rejected[i] {
			c.stats.filterChecks[filterRejected].Add(1)
			f.finish(outcome{err: ErrNotFound})
		} else {
			c.stats.filterChecks[filterPassed].Add(1)
			passed = append(passed, f)
		}
	}
	return passed
}

// addToFilter adds keys to the filter, if there is one.
func (c *Cache[V]) addToFilter(ctx context.Context, keys []string) error {
	if c.filter == nil {
		return nil
	}
	if c.breakers.Open(c.cfg.Filter.Key) {
		return errRedisDown
	}
	err := c.filter.Add(ctx, keys)
	if err != nil {
		c.failed(c.cfg.Filter.Key, err)
	}
	return err
}
