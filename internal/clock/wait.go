package clock

import (
	"context"
	"time"
)

// Await waits for done, which may be nil, but no longer than limit or ctx. It
// returns ctx's error.
func Await(ctx context.Context, done <-chan struct{}, limit time.Duration) error {
	if limit > 0 {
		select {
		case <-done:
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Sleep waits for d, or until ctx ends, and returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error { return Await(ctx, nil, d) }

// Every calls do at a steady pace until ctx ends.
func Every(ctx context.Context, interval time.Duration, do func()) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			do()
		case <-ctx.Done():
			return
		}
	}
}
