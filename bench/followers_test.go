package bench

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

// BenchmarkFollowers reports the commands that one key's reads cost its primary,
// upkeep included, for each hundred reads. The primary has two followers, and
// another client writes the key, with a TTL, a hundred times a second.
func BenchmarkFollowers(b *testing.B) {
	const key = "item:42"
	primary := redistest.Start(b, "--repl-diskless-sync-delay", "0")
	plain := primary.Client(b)
	for range 2 {
		follower := redistest.Start(b, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
		redistest.AwaitCaughtUp(b, plain, follower.Client(b))
	}
	rdb := primary.Client(b)
	hooked(b, rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Second, FromFollowers: true, SkipLocal: true}}})
	write := func() error { return plain.Set(ctx, key, value, time.Hour).Err() }
	require.NoError(b, write())
	go clock.Every(b.Context(), 10*time.Millisecond, func() { _ = write() })

	for _, goroutines := range []int{1, 64} {
		b.Run("goroutines="+strconv.Itoa(goroutines), func(b *testing.B) {
			const n = 20_000
			ours := repeat(b, "heatsink", goroutines, func(int) error { return rdb.Get(ctx, key).Err() })
			pace(5000, 1500*time.Millisecond, func(int) { ours.run(1) })
			kinds := []string{"get", "pttl", "info", "ping"}
			before := calls(b, plain, kinds...)
			ours.run(n)
			onPrimary := calls(b, plain, kinds...) - before
			compare(b, 2000, ours, repeat(b, "plain", goroutines, func(int) error { return plain.Get(ctx, key).Err() }))
			b.ReportMetric(100*onPrimary/n, "%primary")
		})
	}
}
