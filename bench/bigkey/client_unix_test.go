//go:build unix

package bigkey

import (
	"net"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/wire"
)

const pageKeys = 1000

// BenchmarkClient runs a scan's inner loop, SCAN and a pipeline of MEMORY USAGE,
// on bigkey's own connection and on a redis.Conn.
func BenchmarkClient(b *testing.B) {
	const keys, turns = 500_000, 9
	s := populated(b, keys)
	link, err := net.Dial("tcp", s.Addr)
	require.NoError(b, err)
	ours := wire.New(link, time.Minute)
	defer ours.Close()
	rdb := redis.NewClient(&redis.Options{
		Addr: s.Addr, Protocol: 2, MaxRetries: -1, ReadTimeout: time.Minute, ReadBufferSize: 64 << 10, WriteBufferSize: 256 << 10,
	})
	defer func() { require.NoError(b, rdb.Close()) }()
	peer := rdb.Conn()

	once(b, "scan", func(b *testing.B) {
		var processor, wall []float64
		for range turns {
			var ourBytes, peerBytes int64
			ourProcessor, ourWall := costOf(b, func() { ourBytes = scanByWire(b, ours) })
			peerProcessor, peerWall := costOf(b, func() { peerBytes = scanByGoRedis(b, peer) })
			require.Greater(b, ourBytes, int64(keys))
			require.Equal(b, peerBytes, ourBytes)
			processor, wall = append(processor, peerProcessor/ourProcessor), append(wall, peerWall/ourWall)
		}
		b.ReportMetric(median(processor), "x-go-redis-processor")
		b.ReportMetric(median(wall), "x-go-redis-wall")
	})
}

// costOf returns the seconds that f takes of this process's processor time, and on the clock.
func costOf(b *testing.B, f func()) (processor, wall float64) {
	used := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	runtime.GC()
	before := used()
	wall = timed(f)
	return used() - before, wall
}

func scanByWire(b *testing.B, c *wire.Conn) (bytes int64) {
	for cursor := "0"; ; {
		c.Queue("SCAN", cursor, "COUNT", strconv.Itoa(pageKeys))
		page, err := c.Exchange()
		require.NoError(b, err)
		cursor = page[0].At(0).Text
		for _, name := range page[0].At(1).Items {
			c.Queue("MEMORY", "USAGE", name.Text)
		}
		sizes, err := c.Exchange()
		require.NoError(b, err)
		for i := range sizes {
			bytes += sizes[i].Int
		}
		if cursor == "0" {
			return bytes
		}
	}
}

func scanByGoRedis(b *testing.B, c *redis.Conn) (bytes int64) {
	ctx, pipe := b.Context(), c.Pipeline()
	for cursor := uint64(0); ; {
		names, next, err := c.Scan(ctx, cursor, "", pageKeys).Result()
		require.NoError(b, err)
		for _, name := range names {
			pipe.MemoryUsage(ctx, name)
		}
		sizes, err := pipe.Exec(ctx)
		require.NoError(b, err)
		for _, size := range sizes {
			bytes += size.(*redis.IntCmd).Val()
		}
		if cursor = next; cursor == 0 {
			return bytes
		}
	}
}
