package redistest

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Calls returns how often the server has run a command, given in lower case.
func Calls(ctx context.Context, rdb redis.Cmdable, command string) (int, error) {
	stats, err := rdb.Info(ctx, "commandstats").Result()
	_, counters, found := strings.Cut(stats, "cmdstat_"+command+":")
	if err != nil || !found {
		return 0, err
	}
	var calls int
	_, err = fmt.Sscanf(counters, "calls=%d", &calls)
	return calls, err
}

// Closing returns c, and closes it when the test ends.
func Closing[C io.Closer](tb testing.TB, c C) C {
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

// Await polls until another process has made done true, and fails the test if
// that takes too long.
func Await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(startTimeout); !done(); <-poll.C {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting until %s", what)
		}
	}
}
