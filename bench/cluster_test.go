package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func callsOnEach(b *testing.B, nodes []*redistest.Server, commands ...string) (each []float64, all float64) {
	for _, node := range nodes {
		n := calls(b, node.Client(b), commands...)
		each, all = append(each, n), all+n
	}
	return each, all
}

// BenchmarkReplicas reports the busiest of four shards' share of the commands
// for one key, upkeep included.
func BenchmarkReplicas(b *testing.B) {
	const n = 20_000
	cluster := redistest.StartCluster(b, 4, 0)
	rdb, plain := cluster.Client(b), cluster.Client(b)
	hooked(b, rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Second, Replicas: 3, SkipLocal: true}}})
	require.NoError(b, plain.Set(ctx, "item:42", value, 0).Err())
	ours := repeat(b, "heatsink", 1, func(int) error { return rdb.Get(ctx, "item:42").Err() })
	pace(5000, 1500*time.Millisecond, func(int) { ours.run(1) })

	kinds := []string{"get", "pttl", "evalsha", "eval"}
	before, allBefore := callsOnEach(b, cluster.Primaries, kinds...)
	ours.run(n)
	after, allAfter := callsOnEach(b, cluster.Primaries, kinds...)
	var busiest float64
	for i := range after {
		busiest = max(busiest, after[i]-before[i])
	}
	compare(b, 500, ours, repeat(b, "plain", 1, func(int) error { return plain.Get(ctx, "item:42").Err() }))
	b.ReportMetric(100*busiest/(allAfter-allBefore), "%busiest")
}

// fleet is 200 hooks that find no key hot by themselves.
type fleet struct {
	count []redis.ProcessHook // counts a command without sending it

	mu    sync.Mutex
	knows map[string][]time.Time
}

func newFleet(b *testing.B, cluster *redistest.Cluster) *fleet {
	f := &fleet{knows: map[string][]time.Time{}}
	for range 200 {
		hk := serving(b, cluster.Client(b), hotkey.Config{
			Threshold: 1e9, ByteThreshold: 1e15, Fleet: &hotkey.Fleet{Name: "bench"},
			OnEvent: func(e hotkey.Event) {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.knows[e.Key.Name] = append(f.knows[e.Key.Name], time.Now())
			},
		})
		f.count = append(f.count, hk.ProcessHook(func(context.Context, redis.Cmder) error { return nil }))
	}
	return f
}

func (f *fleet) request(key string) {
	_ = f.count[rand.IntN(len(f.count))](ctx, redis.NewStringCmd(ctx, "get", key))
}

func (f *fleet) whoKnows(key string) []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.knows[key]
}

// BenchmarkFleet reports how long it takes until all of a fleet know a key, at the
// default threshold of 5,000 a second, and what the counting costs a process
// that makes 300 requests a second for cold keys.
func BenchmarkFleet(b *testing.B) {
	cluster := redistest.StartCluster(b, 3, 0)
	f, trial := newFleet(b, cluster), 0
	cold := func(int) { f.request(fmt.Sprint("cold:", rand.Int())) }
	pace(300*len(f.count), 3*time.Second, cold) // opens the connections

	for _, rate := range []int{10_000, 50_000} {
		b.Run(fmt.Sprintf("requests=%d", rate), func(b *testing.B) {
			var delays []float64
			for b.Loop() {
				for range 5 {
					trial++
					key, start := fmt.Sprint("item:", trial), time.Now()
					pace(rate, 1500*time.Millisecond, func(int) { f.request(key) })
					known := f.whoKnows(key)
					require.GreaterOrEqual(b, len(known), len(f.count))
					delays = append(delays, float64(known[len(f.count)-1].Sub(start).Milliseconds()))
				}
			}
			b.ReportMetric(median(delays), "median-ms")
			b.ReportMetric(slices.Max(delays), "worst-ms")
		})
	}
	b.Run("requests=1250", func(b *testing.B) {
		for b.Loop() {
			pace(1250, 10*time.Second, func(int) { f.request("item:lukewarm") })
		}
		b.ReportMetric(float64(len(f.whoKnows("item:lukewarm"))), "reports")
	})
	b.Run("upkeep", func(b *testing.B) {
		const span = 5 * time.Second
		for b.Loop() {
			for _, node := range cluster.Primaries {
				require.NoError(b, node.Client(b).ConfigResetStat(ctx).Err())
			}
			requests := float64(pace(300*len(f.count), span, cold))
			for metric, command := range map[string]string{"reports": "evalsha", "polls": "zrangebyscore"} {
				_, all := callsOnEach(b, cluster.Primaries, command)
				b.ReportMetric(all/span.Seconds()/float64(len(f.count)), metric+"/s")
				b.ReportMetric(microsecondsACall(b, cluster.Primaries[0], command), metric+"-server-µs")
			}
			// A report makes one ZSCORE, and one more for each key.
			_, scores := callsOnEach(b, cluster.Primaries, "zscore")
			_, reports := callsOnEach(b, cluster.Primaries, "evalsha")
			b.ReportMetric(100*(scores-reports)/requests, "%sampled")
		}
	})
}

func microsecondsACall(b *testing.B, node *redistest.Server, command string) (micros float64) {
	_, rest, _ := strings.Cut(node.Client(b).InfoMap(ctx, "commandstats").Item("Commandstats", "cmdstat_"+command), "usec_per_call=")
	_, err := fmt.Sscanf(rest, "%f", &micros)
	require.NoError(b, err)
	return micros
}

// BenchmarkTrackingRecovery reports the time from a change of primary, as the
// servers know it, until the new one reports an outside write.
func BenchmarkTrackingRecovery(b *testing.B) {
	const key = "{b}item"
	measure := func(b *testing.B, rdb redis.UniversalClient, change func() *redistest.Server) {
		hk := hooked(b, rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: key, MaxStale: time.Hour}}})
		require.NoError(b, hk.Pin(key, time.Hour))
		pace(1000, 300*time.Millisecond, func(int) { rdb.Get(ctx, key) })
		primary := change()
		start, outside := time.Now(), primary.Client(b)
		for _, want := range []string{"first", "second"} {
			redistest.Await(b, "the write is taken", func() bool { return outside.Set(ctx, key, want, 0).Err() == nil })
			redistest.Await(b, "the write is visible", func() bool {
				rdb.Exists(ctx, fmt.Sprint("{b}cold", rand.Int())) // a cluster client learns from its traffic
				return rdb.Get(ctx, key).Val() == want && hk.Hot()[0].Node == primary.Addr
			})
		}
		b.ReportMetric(float64(time.Since(start).Milliseconds()), "ms")
	}
	b.Run("slot-migration", func(b *testing.B) {
		for b.Loop() {
			c := redistest.StartCluster(b, 2, 0)
			measure(b, c.Client(b), func() *redistest.Server {
				c.MoveSlot(b, key, c.Primaries[1])
				return c.Primaries[1]
			})
		}
	})
	b.Run("cluster-failover", func(b *testing.B) {
		for b.Loop() {
			c := redistest.StartCluster(b, 2, 1)
			measure(b, c.Client(b), func() *redistest.Server {
				require.NoError(b, c.Replicas[0].Client(b).Do(ctx, "cluster", "failover", "takeover").Err())
				return c.Replicas[0]
			})
		}
	})
	b.Run("sentinel-failover", func(b *testing.B) {
		for b.Loop() {
			s := redistest.StartSentinel(b)
			measure(b, s.Client(b), func() *redistest.Server {
				s.Failover(b)
				return s.Replica
			})
		}
	})
}
