package bench

import (
	"context"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

var (
	ctx   = context.Background()
	value = strings.Repeat("v", 256)
	// cacheItems is the README's configuration.
	cacheItems = hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Second}}}
)

func hooked(b *testing.B, rdb redis.UniversalClient, cfg hotkey.Config) *hotkey.Hook {
	hk, err := hotkey.New(rdb, cfg)
	require.NoError(b, err)
	rdb.AddHook(redistest.Closing(b, hk))
	return hk
}

func withBuiltInCache(b *testing.B, server *redistest.Server) *redis.Client {
	return redistest.Closing(b, redis.NewClient(&redis.Options{
		Addr: server.Addr, ClientSideCacheConfig: &redis.ClientSideCacheConfig{MaxEntries: 100_000},
	}))
}

func newRueidis(b *testing.B, server *redistest.Server) rueidis.Client {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{server.Addr}, CacheSizeEachConn: 64 << 20})
	require.NoError(b, err)
	b.Cleanup(client.Close)
	return client
}

// repeat shares the operations among that many goroutines.
func repeat(b *testing.B, name string, goroutines int, op func(i int) error) contender {
	done := 0
	return contender{name, func(n int) {
		var workers sync.WaitGroup
		for g := range goroutines {
			workers.Go(func() {
				for i := done + g; i < done+n; i += goroutines {
					if err := op(i); err != nil && err != redis.Nil { //nolint:errorlint // as cheap as can be
						b.Error(name, err)
						return
					}
				}
			})
		}
		workers.Wait()
		done += n
	}}
}

// warm runs each contender until its keys are hot and cached.
func warm(n int, contenders ...contender) {
	for _, c := range contenders {
		for start := time.Now(); time.Since(start) < 200*time.Millisecond; {
			c.run(n)
		}
	}
}

// calls returns how often the server has run those commands.
func calls(b *testing.B, admin redis.Cmdable, commands ...string) (total float64) {
	for _, command := range commands {
		n, err := redistest.Calls(ctx, admin, command)
		require.NoError(b, err)
		total += float64(n)
	}
	return total
}

func allocations(n int, c contender) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	c.run(n)
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs-before.Mallocs) / float64(n)
}

// pace calls op at that rate, a second, for d. It returns the number of calls.
func pace(rate int, d time.Duration, op func(i int)) (done int) {
	for start := time.Now(); time.Since(start) < d; time.Sleep(time.Millisecond) {
		for due := int(time.Since(start).Seconds() * float64(rate)); done < due; done++ {
			op(done)
		}
	}
	return done
}

func pipelined(rdb redis.Cmdable, keys []string, queue func(pipe redis.Pipeliner, key string)) error {
	pipe := rdb.Pipeline()
	for _, key := range keys {
		queue(pipe, key)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func queueGet(pipe redis.Pipeliner, key string) { pipe.Get(ctx, key) }

func queueSet(pipe redis.Pipeliner, key string) { pipe.Set(ctx, key, value, 0) }

func pipelinedGets(rdb redis.Cmdable, keys []string) error { return pipelined(rdb, keys, queueGet) }
