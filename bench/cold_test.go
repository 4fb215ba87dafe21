package bench

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// instantConn answers every GET at once and refuses all else, so that the cost
// of the hook is not lost in the noise of a round trip.
type instantConn struct {
	net.Conn
	reply []byte
}

var (
	valueReply = fmt.Appendf(nil, "$%d\r\n%s\r\n", len(value), value)
	getPrefix  = []byte("*2\r\n$3\r\nget\r\n")
)

func (c *instantConn) Write(p []byte) (int, error) {
	if c.reply = valueReply; !bytes.HasPrefix(p, getPrefix) {
		c.reply = []byte("-ERR unknown command\r\n")
	}
	return len(p), nil
}

func (c *instantConn) Read(p []byte) (int, error)     { return copy(p, c.reply), nil }
func (*instantConn) SetDeadline(time.Time) error      { return nil }
func (*instantConn) SetReadDeadline(time.Time) error  { return nil }
func (*instantConn) SetWriteDeadline(time.Time) error { return nil }

func instantClient(b *testing.B) *redis.Client {
	return redistest.Closing(b, redis.NewClient(&redis.Options{
		Protocol: 2, DisableIdentity: true,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, _ := net.Pipe()
			return &instantConn{Conn: conn}, nil
		},
	}))
}

// serving has the hook find its chain, as it does once any key is frequent.
func serving(b *testing.B, rdb redis.UniversalClient, cfg hotkey.Config) *hotkey.Hook {
	hk := hooked(b, rdb, cfg)
	_, _ = hk.Get(ctx, "probe")
	return hk
}

// BenchmarkColdCost reports what the hook adds to a GET of a key that is not hot.
func BenchmarkColdCost(b *testing.B) {
	const n = 2_000
	keys := names("item:", 1<<20)
	for name, cfg := range map[string]hotkey.Config{"no-rules": {}, "100-rules": hundredRules()} {
		b.Run(name, func(b *testing.B) {
			rdb, plain := instantClient(b), instantClient(b)
			serving(b, rdb, cfg)
			ours := repeat(b, "heatsink", 1, func(i int) error { return rdb.Get(ctx, keys[i%len(keys)]).Err() })
			theirs := repeat(b, "plain", 1, func(i int) error { return plain.Get(ctx, keys[i%len(keys)]).Err() })
			times := compare(b, n, ours, theirs)
			b.ReportMetric(times[0]-times[1], "added-ns/op")
			b.ReportMetric(allocations(n, ours)-allocations(n, theirs), "added-allocs/op")
		})
	}
}

// BenchmarkColdHookAlone calls the hook with nothing behind it.
func BenchmarkColdHookAlone(b *testing.B) {
	process := hooked(b, instantClient(b), cacheItems).ProcessHook(func(context.Context, redis.Cmder) error { return nil })
	keys := make([]any, 1<<22)
	for i, key := range names("item:", len(keys)) {
		keys[i] = key
	}
	cmd := redis.NewStringCmd(ctx, "get", "")
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		cmd.Args()[1] = keys[i%len(keys)]
		_ = process(ctx, cmd)
	}
}

// BenchmarkCold runs commands on keys that are not hot against real servers.
//
// Turns are short: a round trip takes twice as long while the kernel keeps client
// and server on different cores, which changes every few milliseconds. Each turn
// is on a new goroutine, so a turn of one command includes growing its stack, as
// in a server that starts one for each request. The control has no hook at all.
func BenchmarkCold(b *testing.B) {
	keys := names("item:", 200_000)
	server, cluster := redistest.Start(b), redistest.StartCluster(b, 3, 0)
	for _, admin := range []redis.Cmdable{server.Client(b), cluster.Client(b)} {
		load(b, admin, keys)
	}
	span := func(i, n int) []string { return keys[i*n%len(keys):][:n] }
	type op func(rdb redis.UniversalClient, i int) error
	get := func(rdb redis.UniversalClient, i int) error { return rdb.Get(ctx, keys[i%len(keys)]).Err() }
	set := func(rdb redis.UniversalClient, i int) error { return rdb.Set(ctx, keys[i%len(keys)], value, 0).Err() }
	do := func(rdb redis.UniversalClient, i int) error { return rdb.Do(ctx, "GET", keys[i%len(keys)]).Err() }
	mget := func(n int) op {
		return func(rdb redis.UniversalClient, i int) error { return rdb.MGet(ctx, span(i, n)...).Err() }
	}
	pipeline := func(n int, queue func(redis.Pipeliner, string)) op {
		return func(rdb redis.UniversalClient, i int) error { return pipelined(rdb, span(i, n), queue) }
	}
	queueExists := func(pipe redis.Pipeliner, key string) { pipe.Exists(ctx, key) }
	single := func(b *testing.B) redis.UniversalClient { return server.Client(b) }
	clustered := func(b *testing.B) redis.UniversalClient { return cluster.Client(b) }
	ring := func(b *testing.B) redis.UniversalClient { return ringOn(b, server) }

	for _, work := range []struct {
		name   string
		n      int
		client func(*testing.B) redis.UniversalClient
		op     op
	}{
		{"control", 10, single, get},
		{"GET", 10, single, get},
		{"SET", 10, single, set},
		{"Do", 10, single, do},
		{"MGET-10", 10, single, mget(10)},
		{"MGET-100", 5, single, mget(100)},
		{"MGET-1000", 1, single, mget(1000)},
		{"cluster-GET", 10, clustered, get},
		{"cluster-SET", 10, clustered, set},
		{"ring-GET", 10, ring, get},
		{"new-goroutine-GET", 1, single, get},
		{"new-goroutine-SET", 1, single, set},
		{"new-goroutine-Do", 1, single, do},
		{"new-goroutine-MGET-10", 1, single, mget(10)},
		{"new-goroutine-cluster-GET", 1, clustered, get},
		{"pipeline-10", 5, single, pipeline(10, queueGet)},
		{"pipeline-1000", 1, single, pipeline(1000, queueGet)},
		{"pipeline-1000-SET", 1, single, pipeline(1000, queueSet)},
		{"pipeline-1000-EXISTS", 1, single, pipeline(1000, queueExists)},
		{"cluster-pipeline-1000", 1, clustered, pipeline(1000, queueGet)},
	} {
		b.Run(work.name, func(b *testing.B) {
			rdb, plain := work.client(b), work.client(b)
			if work.name != "control" {
				serving(b, rdb, cacheItems)
			}
			// Apart in the key space, so that neither warms the server's memory for the other.
			compare(b, work.n,
				repeat(b, "heatsink", 1, func(i int) error { return work.op(rdb, i) }),
				repeat(b, "plain", 1, func(i int) error { return work.op(plain, i+77_777) }))
		})
	}
}

func load(b *testing.B, admin redis.Cmdable, keys []string) {
	for batch := range slices.Chunk(keys, 1000) {
		require.NoError(b, pipelined(admin, batch, queueSet))
	}
}
