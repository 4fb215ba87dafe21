package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const maxDelay = 20 * time.Millisecond

var delayAll = hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxDelay: maxDelay}}}

// BenchmarkLatency has a few callers on one key, with the zero Config, over a slow
// link. Each thinks for up to a round trip between its calls, so that they do not
// fall into step. The ratios are Heatsink's times to those of plain go-redis with
// the same pool, so here lower is better.
func BenchmarkLatency(b *testing.B) {
	for _, delay := range []time.Duration{time.Millisecond, 5 * time.Millisecond, 20 * time.Millisecond} {
		for _, callers := range []int{2, 4, 12, 16, 24, 64} {
			b.Run(fmt.Sprintf("delay=%v/callers=%d", delay, callers), func(b *testing.B) {
				server, _ := startShop(b)
				link := redistest.StartProxy(b, server)
				link.Delay(delay / 2)
				for _, pool := range []struct {
					name string
					size int
				}{{"default-pool", 0}, {"pool-each", callers}} {
					var clients [2]*redis.Client
					for i := range clients {
						clients[i] = redistest.Closing(b, redis.NewClient(&redis.Options{Addr: link.Addr, PoolSize: pool.size}))
					}
					hk := hooked(b, clients[0], hotkey.Config{})
					require.NoError(b, hk.Pin("views", time.Hour))
					var times [2][]time.Duration
					var failed [2]int64
					for round := range 7 {
						for _, i := range rand.Perm(2) {
							took, failures := timeCalls(clients[i], callers, delay)
							if round > 0 {
								times[i], failed[i] = append(times[i], took...), failed[i]+failures
							}
						}
					}
					ratio := func(share float64) float64 { return quantile(times[0], share) / quantile(times[1], share) }
					b.ReportMetric(ratio(0.5), pool.name+"-median")
					b.ReportMetric(ratio(0.99), pool.name+"-p99")
					b.ReportMetric(float64(failed[0]), pool.name+"-failed")
					b.ReportMetric(float64(failed[1]), pool.name+"-plain-failed")
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// timeCalls gives each call a deadline of 1.4 round trips.
func timeCalls(rdb *redis.Client, callers int, delay time.Duration) (took []time.Duration, failed int64) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for start := time.Now(); time.Since(start) < max(15*delay, 100*time.Millisecond); {
				time.Sleep(rand.N(delay))
				begun := time.Now()
				ctx, cancel := context.WithTimeout(ctx, max(delay*14/10, 10*time.Millisecond))
				err := rdb.Incr(ctx, "views").Err()
				cancel()
				mu.Lock()
				if took = append(took, time.Since(begun)); err != nil {
					failed++
				}
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return took, failed
}

func quantile(times []time.Duration, share float64) float64 {
	return float64(slices.Sorted(slices.Values(times))[int(share*float64(len(times)))])
}

// BenchmarkThinTraffic has 20 clients send 1,000 requests a second each, every one
// on a goroutine of its own, as a server would. "less-" is how many times less of
// the server's processor time Heatsink takes under a MaxDelay of 20 ms.
func BenchmarkThinTraffic(b *testing.B) {
	const clients, rate, span = 20, 1000, 2 * time.Second
	for _, work := range hotWorks {
		b.Run(work.name, func(b *testing.B) {
			server, admin := startShop(b)
			cost := func(newClient func() redis.Cmdable) func() float64 {
				fleet := make([]redis.Cmdable, clients)
				for i := range fleet {
					fleet[i] = newClient()
				}
				run := func(d time.Duration) float64 {
					var requests atomic.Int64
					var running sync.WaitGroup
					for _, rdb := range fleet {
						running.Go(func() {
							time.Sleep(rand.N(maxDelay))
							requests.Add(int64(pace(rate, d, func(int) {
								running.Go(func() { require.NoError(b, work.goRedis(rdb, rand.IntN(len(members)))) })
							})))
						})
					}
					running.Wait()
					return float64(requests.Load())
				}
				return func() float64 {
					run(span / 4)
					before := serverTime(b, admin)
					requests := run(span)
					return float64(serverTime(b, admin)-before) / requests
				}
			}
			ours := cost(func() redis.Cmdable {
				rdb := server.Client(b)
				hooked(b, rdb, delayAll)
				return rdb
			})
			plain := cost(func() redis.Cmdable { return server.Client(b) })
			peer := cost(func() redis.Cmdable {
				opts := redis.DefaultBlockingAutoPipelineOptions()
				opts.MaxFlushDelay = maxDelay
				return autopipeline(b, server, opts)
			})
			var own, lessPlain, lessPeer []float64
			for range 3 {
				n := ours()
				own, lessPlain, lessPeer = append(own, n), append(lessPlain, plain()/n), append(lessPeer, peer()/n)
			}
			b.ReportMetric(median(own), "ns/op")
			b.ReportMetric(median(lessPlain), "less-plain")
			b.ReportMetric(median(lessPeer), "less-autopipeline")
		})
	}
}

// BenchmarkLoop has one goroutine wait for each reply, under a MaxDelay of 20 ms.
func BenchmarkLoop(b *testing.B) {
	for _, work := range hotWorks[:2] {
		b.Run(work.name, func(b *testing.B) {
			server, _ := startShop(b)
			rdb, plain := server.Client(b), server.Client(b)
			hooked(b, rdb, delayAll)
			// The turns are added up, since a median would hide the few waits.
			var took [2]time.Duration
			for range 10_000 {
				for _, i := range rand.Perm(2) {
					start := time.Now()
					for range 10 {
						require.NoError(b, work.goRedis([]*redis.Client{rdb, plain}[i], 0))
					}
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[0])/100_000, "ns/op")
			b.ReportMetric(float64(took[1])/float64(took[0]), "x-plain")
		})
	}
}

// BenchmarkLagOwnWrites reads and writes a leaderboard 500 times a second each.
func BenchmarkLagOwnWrites(b *testing.B) {
	const rate, span = 500, 4 * time.Second
	server, admin := startShop(b)
	rdb := server.Client(b)
	hooked(b, rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "board", MaxStale: time.Second, LagOwnWrites: true}}})
	both := func(i int) {
		require.NoError(b, rdb.ZIncrBy(ctx, "board", 1, members[i%len(members)]).Err())
		require.NoError(b, rdb.ZRevRangeWithScores(ctx, "board", 0, 9).Err())
	}
	for b.Loop() {
		pace(rate, span/4, both)
		before := calls(b, admin, "zrevrange")
		reads := pace(rate, span, both)
		reportAbsorbed(b, float64(reads), calls(b, admin, "zrevrange")-before)
	}
}
