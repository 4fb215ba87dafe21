package bench

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const takeOne = `if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end return redis.call('DECR', KEYS[1])`

var (
	members   = names("user:", 1000)
	takeOneID = redis.NewScript(takeOne).Hash()
)

// hotWork is one shape of hot key, as each client sends it.
type hotWork struct {
	name    string
	goRedis func(rdb redis.Cmdable, i int) error
	rueidis func(b rueidis.Builder, i int) rueidis.Completed
}

var hotWorks = []hotWork{
	{"GET", func(rdb redis.Cmdable, _ int) error { return rdb.Get(ctx, "item").Err() },
		func(b rueidis.Builder, _ int) rueidis.Completed { return b.Get().Key("item").Build() }},
	{"INCR", func(rdb redis.Cmdable, _ int) error { return rdb.Incr(ctx, "views").Err() },
		func(b rueidis.Builder, _ int) rueidis.Completed { return b.Incr().Key("views").Build() }},
	{"ZINCRBY", func(rdb redis.Cmdable, i int) error {
		return rdb.ZIncrBy(ctx, "board", 1, members[i%len(members)]).Err()
	},
		func(b rueidis.Builder, i int) rueidis.Completed {
			return b.Zincrby().Key("board").Increment(1).Member(members[i%len(members)]).Build()
		}},
	{"SISMEMBER", func(rdb redis.Cmdable, i int) error {
		return rdb.SIsMember(ctx, "likes", members[i%len(members)]).Err()
	},
		func(b rueidis.Builder, i int) rueidis.Completed {
			return b.Sismember().Key("likes").Member(members[i%len(members)]).Build()
		}},
	{"script", func(rdb redis.Cmdable, _ int) error { return rdb.EvalSha(ctx, takeOneID, []string{"stock"}).Err() },
		func(b rueidis.Builder, _ int) rueidis.Completed {
			return b.Evalsha().Sha1(takeOneID).Numkeys(1).Key("stock").Build()
		}},
}

func startShop(b *testing.B) (*redistest.Server, *redis.Client) {
	server := redistest.Start(b)
	admin := server.Client(b)
	require.NoError(b, admin.MSet(ctx, "item", value, "stock", 1<<50).Err())
	require.NoError(b, admin.SAdd(ctx, "likes", members[:500]).Err())
	require.NoError(b, admin.ScriptLoad(ctx, takeOne).Err())
	return server, admin
}

// serverTime returns the processor time that the server has used.
func serverTime(b *testing.B, admin *redis.Client) (used time.Duration) {
	info := admin.InfoMap(ctx, "cpu")
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		seconds, err := strconv.ParseFloat(info.Item("CPU", field), 64)
		require.NoError(b, err)
		used += time.Duration(seconds * float64(time.Second))
	}
	return used
}

func autopipeline(b *testing.B, server *redistest.Server, opts *redis.AutoPipelineOptions) redis.Cmdable {
	ap, err := server.Client(b).AutoPipelineWithOptions(opts)
	require.NoError(b, err)
	return ap
}

// BenchmarkCrowd has 256 goroutines on one key, with the zero Config. "less-"
// is how many times less of the server's processor time Heatsink takes.
func BenchmarkCrowd(b *testing.B) {
	const goroutines, n = 256, 51_200
	for _, work := range hotWorks {
		b.Run(work.name, func(b *testing.B) {
			server, admin := startShop(b)
			on := func(name string, rdb redis.Cmdable) contender {
				return repeat(b, name, goroutines, func(i int) error { return work.goRedis(rdb, i) })
			}
			rdb, peer := server.Client(b), newRueidis(b, server)
			hk := hooked(b, rdb, hotkey.Config{})
			ours, peers := on("heatsink", rdb), []contender{
				on("plain", server.Client(b)),
				on("plain-pool256", redistest.Closing(b, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: goroutines}))),
				on("autopipeline", autopipeline(b, server, nil)),
				repeat(b, "rueidis", goroutines, func(i int) error { return peer.Do(ctx, work.rueidis(peer.B(), i)).Error() }),
			}
			for _, key := range []string{"item", "views", "board", "likes", "stock"} {
				require.NoError(b, hk.Pin(key, time.Hour)) // or it would cool during the peers' turns
			}
			warm(n, append(peers, ours)...)
			compare(b, n, ours, peers...)

			cost := func(c contender) float64 {
				before := serverTime(b, admin)
				c.run(4 * n)
				return float64(serverTime(b, admin)-before) / (4 * n)
			}
			own := cost(ours)
			b.ReportMetric(own, "server-ns/op")
			b.ReportMetric(cost(peers[0])/own, "less-plain")
			b.ReportMetric(cost(peers[2])/own, "less-autopipeline")
		})
	}
}
