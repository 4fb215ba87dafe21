package hotkey_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func delayAll(maxDelay time.Duration) hotkey.Config {
	return hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxDelay: maxDelay}}}
}

// gathering is a MaxDelay within which goroutines that start together join one batch.
const gathering = 20 * time.Millisecond

// inCompany returns how many requests have travelled with others.
func (r *rig) inCompany() float64 {
	return r.metric("requests_total", "batched") + r.metric("requests_total", "shared")
}

// together runs calls at once, on hot keys with a MaxDelay.
func (r *rig) together(key string, calls ...func()) {
	// After these a batch has just left, so the next one waits. One caller alone
	// would teach the hook that waiting does not pay.
	inParallel(3, func(int) {
		r.rdb.Type(bg, key)
		r.rdb.Type(bg, key)
	})
	inParallel(len(calls), func(i int) { calls[i]() })
}

// untilBatched repeats a round until n of its requests have had company, twice.
// The first of each command goes alone, and so do all until there is a connection.
func (r *rig) untilBatched(n int, round func()) {
	r.t.Helper()
	times := 0
	r.await("the calls travel together", func() bool {
		before := r.inCompany()
		if round(); r.inCompany()-before >= float64(n) {
			times++
		}
		return times == 2 || r.t.Failed()
	})
}

func times(n int, call func(i int)) (calls []func()) {
	for i := range n {
		calls = append(calls, func() { call(i) })
	}
	return calls
}

// cutRig has a client whose links can be cut, and a plain one of the same kind.
type cutRig struct {
	*rig
	cutter *redistest.Cutter
	plain  redis.UniversalClient
}

// onEveryCutRig runs tests one after another on each kind of client. The servers
// are shared, so each test uses keys of its own.
func onEveryCutRig(t *testing.T, tests map[string]func(*testing.T, cutRig)) {
	type maker = func(*redistest.Cutter) redis.UniversalClient
	for name, start := range map[string]func(t *testing.T) maker{
		"client": func(t *testing.T) maker {
			addr := redistest.Start(t).Addr
			return func(c *redistest.Cutter) redis.UniversalClient {
				return redis.NewClient(&redis.Options{Addr: addr, Dialer: c.Dial, MinRetryBackoff: -1})
			}
		},
		"cluster": func(t *testing.T) maker {
			addrs := redistest.StartCluster(t, 2, 0).Addrs()
			return func(c *redistest.Cutter) redis.UniversalClient {
				return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, Dialer: c.Dial, MinRetryBackoff: -1})
			}
		},
		"sentinel": func(t *testing.T) maker {
			sentinel := redistest.StartSentinel(t)
			return func(c *redistest.Cutter) redis.UniversalClient {
				opts := sentinel.Options()
				opts.Dialer, opts.MinRetryBackoff, opts.ContextTimeoutEnabled = c.Dial, -1, true
				return redis.NewFailoverClient(opts)
			}
		},
		"ring": func(t *testing.T) maker {
			addrs := map[string]string{"a": redistest.Start(t).Addr, "b": redistest.Start(t).Addr}
			return func(c *redistest.Cutter) redis.UniversalClient {
				return redis.NewRing(&redis.RingOptions{Addrs: addrs, Dialer: c.Dial, MinRetryBackoff: -1})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newClient := start(t)
			for name, test := range tests {
				t.Run(name, func(t *testing.T) {
					cutter := new(redistest.Cutter)
					r := hooked(t, redistest.Closing(t, newClient(cutter)), delayAll(gathering))
					r.outside = redistest.Closing(t, newClient(new(redistest.Cutter)))
					test(t, cutRig{r, cutter, redistest.Closing(t, newClient(cutter))})
				})
			}
		})
	}
}

func TestBatchesOnEveryClient(t *testing.T) {
	t.Parallel()
	onEveryCutRig(t, map[string]func(*testing.T, cutRig){
		"each caller gets its own reply or error":         ownReplies,
		"a mistyped read harms no other call":             mistypedReads,
		"a script with a typed reply harms no other call": typedScripts,
		"short pipelines join and keep their order":       shortPipelines,
		"a call has the attempts of a plain one":          attempts,
		"a retry reads its reply":                         retriedJSON,
		"a caller that leaves is withdrawn":               withdrawal,
		"a refused sum goes singly":                       refusedSum,
		"a sum with an unknown outcome fails for all":     lostSum,
		"floats never fold":                               floats,
	})
}

// loadingOnce fails like a server that is loading, the first time for each argument.
const loadingOnce = `if redis.call('sadd', KEYS[1], ARGV[1]) == 1 then return {err = 'LOADING not yet'} end return ARGV[1]`

func ownReplies(t *testing.T, r cutRig) {
	r.heat("{own}hash", "{own}seen")
	require.NoError(t, r.outside.HSet(bg, "{own}hash", "0", "a0", "1", "a1", "2", "a2").Err())
	round := 0
	r.untilBatched(8, func() {
		round++
		id := strconv.Itoa(round)
		deadline, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		r.together("{own}hash", append(
			times(3, func(i int) {
				assert.Equal(t, "a"+strconv.Itoa(i), r.rdb.HGet(deadline, "{own}hash", strconv.Itoa(i)).Val())
			}),
			func() { assert.Equal(t, redis.Nil, r.rdb.HGet(bg, "{own}hash", "none").Err()) },
			func() { assert.EqualValues(t, round, r.rdb.HIncrBy(bg, "{own}hash", "n", 1).Val()) },
			func() { assert.ErrorContains(t, r.rdb.Do(bg, "lpush", "{own}hash", 1).Err(), "WRONGTYPE") },
			func() { assert.ErrorContains(t, r.rdb.HSet(bg, "{own}hash", "f", struct{}{}).Err(), "can't marshal") },
			func() { assert.NoError(t, r.rdb.HSet(bg, "{own}hash", "pointer", &round).Err()) },
			func() { assert.Error(t, r.rdb.Process(bg, redis.NewIntCmd(bg, "hgetall", "{own}hash"))) },
			func() {
				assert.Equal(t, id, r.rdb.Eval(bg, loadingOnce, []string{"{own}seen"}, id).Val())
			},
			func() {
				unknown := redis.NewScript("return 'never loaded'")
				assert.True(t, redis.HasErrorPrefix(unknown.EvalSha(bg, r.rdb, []string{"{own}hash"}).Err(), "NOSCRIPT"))
			},
			func() {
				assert.EqualValues(t, -round, redis.NewScript("return -"+id).Run(bg, r.rdb, []string{"{own}hash"}).Val())
			},
		)...)
	})
}

// withBystanders sends a command that works, and then one of the same name and
// type that fails, among other calls on a hash. Their replies must stay right.
func (r cutRig) withBystanders(key string, works, fails func() redis.Cmder) {
	t := r.t
	r.heat(key)
	require.NoError(t, r.outside.HSet(bg, key, "number", 1, "word", "w", "other", "o").Err())
	culprit := func() { assert.Error(t, r.rdb.Process(bg, fails())) }
	var round int64
	r.untilBatched(7, func() {
		round++
		require.NoError(t, r.rdb.Process(bg, works()))
		r.together(key, slices.Concat([]func(){culprit}, times(3, func(i int) {
			total, err := r.rdb.HIncrBy(bg, key, strconv.Itoa(i), 1).Result()
			assert.NoError(t, err)
			assert.Equal(t, round, total)
		}), times(2, func(i int) {
			assert.Equal(t, []string{"w", "o"}[i], r.rdb.HGet(bg, key, []string{"word", "other"}[i]).Val())
		}), []func(){culprit})...)
	})
}

func mistypedReads(_ *testing.T, r cutRig) {
	r.withBystanders("number",
		func() redis.Cmder { return redis.NewIntCmd(bg, "hget", "number", "number") },
		func() redis.Cmder { return redis.NewIntCmd(bg, "hget", "number", "word") })
	// This one stops at the nil, and leaves the number unread.
	r.withBystanders("pairs",
		func() redis.Cmder { return redis.NewMapStringStringCmd(bg, "hmget", "pairs", "word", "number") },
		func() redis.Cmder { return redis.NewMapStringStringCmd(bg, "hmget", "pairs", "none", "number") })
}

func typedScripts(_ *testing.T, r cutRig) {
	r.withBystanders("typed",
		func() redis.Cmder { return redis.NewIntCmd(bg, "eval", "return 1", 1, "typed") },
		func() redis.Cmder { return redis.NewIntCmd(bg, "eval", "return {1}", 1, "typed") })
}

func shortPipelines(t *testing.T, r cutRig) {
	r.heat("{pipe}list", "{pipe}counter")
	require.NoError(t, r.rdb.Incr(bg, "{pipe}counter").Err()) // a command joins once it has worked
	r.untilBatched(20, func() {
		r.together("{pipe}list", times(6, func(i int) {
			var popped *redis.StringCmd
			var wrong *redis.IntCmd
			own := "{pipe}" + strconv.Itoa(i)
			_, err := r.rdb.Pipelined(bg, func(p redis.Pipeliner) error {
				p.Set(bg, own, i, 0)
				p.RPush(bg, "{pipe}list", i)
				wrong, popped = p.Incr(bg, "{pipe}list"), p.RPop(bg, "{pipe}list")
				return nil
			})
			assert.ErrorContains(t, err, "WRONGTYPE")
			assert.Equal(t, err, wrong.Err())
			assert.NoError(t, popped.Err(), "it follows the push")
		})...)
		assert.Zero(t, r.outside.Exists(bg, "{pipe}list").Val())
	})
}

// cutAll loses every reply to a command, and returns whether a write has had more
// of them than one call sends.
func (r cutRig) cutAll(command string, perCall int) *atomic.Bool {
	var batched atomic.Bool
	r.cutter.SetRule(func(request []byte) int {
		n := bytes.Count(request, []byte("\r\n"+command+"\r\n"))
		if n > perCall {
			batched.Store(true)
		}
		return min(n, 1) - 1
	})
	return &batched
}

func attempts(t *testing.T, r cutRig) {
	r.heat("attempts")
	for perCall, push := range map[int]func(redis.UniversalClient, int) error{
		1: func(rdb redis.UniversalClient, i int) error { return rdb.RPush(bg, "attempts", i).Err() },
		2: func(rdb redis.UniversalClient, i int) error {
			_, err := rdb.Pipelined(bg, func(p redis.Pipeliner) error {
				p.RPush(bg, "attempts", i)
				return p.RPush(bg, "attempts", i).Err()
			})
			return err
		},
	} {
		applied := func(do func()) (counts [4]int) {
			r.outside.Del(bg, "attempts")
			do()
			for _, caller := range r.outside.LRange(bg, "attempts", 0, -1).Val() {
				counts[caller[0]-'0']++
			}
			return counts
		}
		r.cutAll("rpush", perCall)
		want := applied(func() { inParallel(4, func(i int) { assert.ErrorIs(t, push(r.plain, i), io.EOF) }) })
		r.await("a batch is cut", func() bool {
			r.cutter.SetRule(nil)
			require.NoError(t, push(r.rdb, 0))
			batched := r.cutAll("rpush", perCall)
			require.Equal(t, want, applied(func() {
				r.together("attempts", times(4, func(i int) { assert.ErrorIs(t, push(r.rdb, i), io.EOF) })...)
			}))
			return batched.Load()
		})
	}
}

// A JSONCmd that holds an error does not read its reply.
func retriedJSON(t *testing.T, r cutRig) {
	if _, single := r.rdb.(*redis.Client); !single {
		t.Skip("the retries of a cluster or ring fail in this way without the hook")
	}
	r.heat("json")
	r.setOutside("json", "[1]")
	var cut atomic.Bool
	r.cutter.SetRule(func(request []byte) int {
		if bytes.Count(request, []byte("\r\ngetrange\r\n")) > 1 && !cut.Swap(true) {
			return 0
		}
		return redistest.NoCut
	})
	r.await("a batch is cut", func() bool {
		r.together("json", times(3, func(i int) {
			// go-redis makes the command, and GETRANGE stands in for the module.
			cmd := r.outside.Pipeline().JSONGet(bg, "json", "0", strconv.Itoa(10+i))
			cmd.Args()[0] = "getrange"
			assert.NoError(t, r.rdb.Process(bg, cmd))
			assert.Equal(t, "[1]", cmd.Val())
		})...)
		return cut.Load()
	})
}

func withdrawal(t *testing.T, r cutRig) {
	r.heat("leaver")
	push := func(ctx context.Context, who string) error { return r.rdb.RPush(ctx, "leaver", who).Err() }
	r.untilBatched(2, func() { r.together("leaver", times(2, func(int) { assert.NoError(t, push(bg, "stays")) })...) })
	r.await("a caller has left a waiting batch", func() bool {
		r.outside.Del(bg, "leaver")
		ctx, cancel := context.WithCancel(bg)
		defer cancel()
		var err error
		stay := func() { assert.NoError(t, push(bg, "stays")) }
		r.together("leaver", stay, stay, func() {
			time.AfterFunc(gathering/4, cancel)
			err = push(ctx, "leaves")
		})
		if err != nil {
			assert.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, []string{"stays", "stays"}, r.outside.LRange(bg, "leaver", 0, -1).Val())
		}
		return err != nil
	})
}

// watch returns whether a command has been sent.
func (r cutRig) watch(command string) *atomic.Bool {
	var seen atomic.Bool
	r.cutter.SetRule(func(request []byte) int {
		if bytes.Contains(request, []byte("\r\n"+command+"\r\n")) {
			seen.Store(true)
		}
		return redistest.NoCut
	})
	return &seen
}

func refusedSum(t *testing.T, r cutRig) {
	r.heat("nearly full")
	summed := r.watch("incrby")
	r.await("a sum is sent", func() bool {
		r.setOutside("nearly full", math.MaxInt64-2)
		below := make([]int64, 6)
		r.together("nearly full", times(6, func(i int) {
			total, err := r.rdb.Incr(bg, "nearly full").Result()
			if below[i] = math.MaxInt64 - total; err != nil {
				below[i] = -1
				assert.ErrorContains(t, err, "overflow")
			}
		})...)
		require.ElementsMatch(t, []int64{1, 0, -1, -1, -1, -1}, below)
		return summed.Load()
	})
}

func lostSum(t *testing.T, r cutRig) {
	r.heat("lost")
	r.cutAll("incrby", 1)
	r.await("a sum is cut", func() bool {
		r.outside.Del(bg, "lost")
		var failures atomic.Int32
		r.together("lost", times(6, func(i int) {
			var err error
			if i%2 == 0 {
				err = r.rdb.Incr(bg, "lost").Err()
			} else {
				_, err = r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { return p.Incr(bg, "lost").Err() })
			}
			if err != nil {
				failures.Add(1)
				assert.ErrorIs(t, err, io.EOF)
			}
		})...)
		require.Equal(t, "6", r.outside.Get(bg, "lost").Val())
		return failures.Load() == 6 || t.Failed()
	})
}

func floats(t *testing.T, r cutRig) {
	r.heat("float")
	var made int64
	var sent atomic.Int64
	r.cutter.SetRule(func(request []byte) int {
		sent.Add(int64(bytes.Count(request, []byte("\r\nincrbyfloat\r\n"))))
		return redistest.NoCut
	})
	r.untilBatched(12, func() {
		made += 8
		r.together("float", times(8, func(int) { assert.NoError(t, r.rdb.Do(bg, "incrbyfloat", "float", 1).Err()) })...)
	})
	assert.Equal(t, made, sent.Load())
}

func TestRedirectsChangeNothingForOtherCallers(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, 0)
	r := rigOf(t, c.Primaries[0], c.Client, delayAll(gathering))
	const moves, stays = "{b}moves", "{c}stays"
	from, to := c.Primaries[0], c.Primaries[1]
	require.Equal(t, []*redistest.Server{from, from}, []*redistest.Server{c.Owner(t, moves), c.Owner(t, stays)})
	r.heat(moves, stays)
	var sent int64
	round := func() {
		sent += 4
		r.together(stays, times(8, func(i int) {
			key := []string{moves, stays}[i%2]
			if i < 4 {
				assert.NoError(t, r.rdb.Incr(bg, key).Err())
				return
			}
			_, err := r.rdb.Pipelined(bg, func(p redis.Pipeliner) error {
				p.Incr(bg, key)
				return p.Expire(bg, key, time.Hour).Err()
			})
			assert.NoError(t, err)
		})...)
		for _, key := range []string{moves, stays} {
			require.Equal(t, strconv.FormatInt(sent, 10), r.outside.Get(bg, key).Val(), key)
		}
	}
	r.untilBatched(8, round)
	// An ASK makes a client reload its slots, at a time of its own. So another one meets the MOVED.
	asked, unaware := r, rigOf(t, c.Primaries[0], c.Client, delayAll(gathering))
	r = unaware
	r.heat(moves, stays)
	r.untilBatched(8, round)
	r = asked

	source, target := from.Client(t), to.Client(t)
	slot := source.ClusterKeySlot(bg, moves).Val()
	require.NoError(t, target.Do(bg, "cluster", "setslot", slot, "importing", source.ClusterMyID(bg).Val()).Err())
	require.NoError(t, source.Do(bg, "cluster", "setslot", slot, "migrating", target.ClusterMyID(bg).Val()).Err())
	require.NoError(t, source.Do(bg, "migrate", "127.0.0.1", to.Port, moves, 0, 5000).Err())
	r.untilBatched(6, round)
	assert.Contains(t, source.Info(bg, "errorstats").Val(), "errorstat_ASK")

	c.MoveSlot(t, moves, to)
	r = unaware
	r.untilBatched(6, round)
	assert.Contains(t, source.Info(bg, "errorstats").Val(), "errorstat_MOVED")
}

func TestASlowShardDelaysNoOther(t *testing.T) {
	t.Parallel()
	w, cluster := &wire{}, redistest.StartCluster(t, 2, 0)
	ring := map[string]string{"a": redistest.Start(t).Addr, "b": redistest.Start(t).Addr}
	for _, rdb := range []redis.UniversalClient{
		redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: w.dial, ReadTimeout: -1}),
		redis.NewRing(&redis.RingOptions{Addrs: ring, Dialer: w.dial, ReadTimeout: -1}),
	} {
		r := hooked(t, redistest.Closing(t, rdb), delayAll(gathering))
		nodes := map[string]string{}
		for i := 0; len(nodes) < 2; i++ {
			r.heat(strconv.Itoa(i))
			r.await("the key's node is known", func() bool { return r.hotKey(strconv.Itoa(i)).Node != "" })
			nodes[r.hotKey(strconv.Itoa(i)).Node] = strconv.Itoa(i)
			require.Less(t, i, 50)
		}
		keys := slices.Collect(maps.Values(nodes))
		slow := func(int) { assert.NoError(t, r.rdb.StrLen(bg, keys[0]).Err()) }
		quick := func(int) { assert.NoError(t, r.rdb.Incr(bg, keys[1]).Err()) }
		r.untilBatched(8, func() { r.together(keys[0], append(times(4, slow), times(4, quick)...)...) })

		hung := w.holdReply(t, "strlen")
		stop := inBackground(t, 4, func() { slow(0) })
		t.Cleanup(hung.release)
		r.untilBatched(4, func() { r.together(keys[1], times(4, quick)...) })
		<-hung.caught
		r.together(keys[1], times(4, quick)...)
		hung.release()
		stop()
	}
}

func TestAWriteThatWasAnsweredBeforeTheLinkBrokeIsNotRepeated(t *testing.T) {
	t.Parallel()
	server, cutter := redistest.Start(t), new(redistest.Cutter)
	r := hooked(t, redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: cutter.Dial})), delayAll(gathering))
	r.heat("k")
	var cut atomic.Bool
	cutter.SetRule(func(request []byte) int {
		if !bytes.Contains(request, []byte("rpush")) || !bytes.Contains(request, []byte("llen")) {
			return redistest.NoCut
		}
		cut.Store(true)
		return len(":1\r\n")
	})
	r.await("a batch is cut", func() bool {
		r.rdb.Del(bg, "k")
		r.together("k",
			func() { assert.EqualValues(t, 1, r.rdb.RPush(bg, "k", "once").Val()) },
			func() { assert.NoError(t, r.rdb.LLen(bg, "k").Err()) })
		return cut.Load()
	})
}

func TestARetryWaitsForABusyPoolAsAPlainOneDoes(t *testing.T) {
	t.Parallel()
	server, cutter := redistest.Start(t), new(redistest.Cutter)
	opts := &redis.Options{Addr: server.Addr, Dialer: cutter.Dial, PoolSize: 1, PoolTimeout: 10 * time.Millisecond, MaxRetries: 10_000, MinRetryBackoff: -1}
	r := hooked(t, redistest.Closing(t, redis.NewClient(opts)), delayAll(gathering))
	r.heat("k")
	reads := times(2, func(i int) { assert.NoError(t, r.rdb.GetBit(bg, "k", int64(i)).Err()) })
	r.untilBatched(2, func() { r.together("k", reads...) })
	var cut atomic.Bool
	cutter.SetRule(func(request []byte) int {
		if bytes.Count(request, []byte("getbit")) < 2 || cut.Swap(true) {
			return redistest.NoCut
		}
		busy := r.rdb.(*redis.Client).Conn()
		busy.Ping(bg)
		time.AfterFunc(5*opts.PoolTimeout, func() { _ = busy.Close() })
		return 0
	})
	r.await("a batch is cut", func() bool {
		r.together("k", reads...)
		return cut.Load()
	})
}

func TestTheCountOfBatchesOutlastsANode(t *testing.T) {
	t.Parallel()
	addrs := []string{redistest.Start(t).Addr, redistest.Start(t).Addr}
	ring := redistest.Closing(t, redis.NewRing(&redis.RingOptions{}))
	r := hooked(t, ring, delayAll(gathering))
	for i := range 4 {
		before := r.metric("batches_total")
		runtime.GC()
		ring.SetAddrs(map[string]string{strconv.Itoa(i): addrs[i%2]})
		require.GreaterOrEqual(t, r.metric("batches_total"), before)
		r.heat("k")
		r.untilBatched(3, func() { r.together("k", times(3, func(int) { r.get("k") })...) })
	}
}

func TestBatchAllTakesColdKeysButNotIgnoredOnes(t *testing.T) {
	t.Parallel()
	cfg := hotkey.Config{BatchAll: true, Rules: []hotkey.Rule{{Match: "ignored:*", Ignore: true}}}
	onEveryClient(t, cfg, nil, func(t *testing.T, r *rig) {
		var next atomic.Int64
		crowd := func(prefix string) {
			inParallel(64, func(int) {
				key := prefix + strconv.FormatInt(next.Add(1), 10)
				assert.NoError(t, r.rdb.Set(bg, key, key, 0).Err())
				cmds, _ := r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { return p.Get(bg, key).Err() })
				assert.Equal(t, key, cmds[0].(*redis.StringCmd).Val())
			})
		}
		r.untilBatched(16, func() { crowd("cold:") })
		assert.Empty(t, r.Hot())
		before := r.metric("batches_total")
		for range 5 {
			crowd("ignored:")
		}
		assert.Equal(t, before, r.metric("batches_total"))
	})
}

func TestObserveOnlyEstimatesMaxDelayAndSendsAllAsItIs(t *testing.T) {
	t.Parallel()
	cfg := delayAll(time.Second)
	cfg.ObserveOnly = true
	r := newRig(t, cfg)
	r.heat("counter", "board")
	for range 200 {
		r.rdb.Incr(bg, "counter")
		r.rdb.ZIncrBy(bg, "board", 1, "m")
	}
	assert.Equal(t, []int{200, 200}, []int{r.calls("incr"), r.calls("zincrby")})
	assert.Zero(t, r.metric("batches_total"))
	assert.InDelta(t, 190, r.metric("absorbable_requests_total"), 9)
	assert.InDelta(t, 190, r.metric("batchable_requests_total"), 9)
}

func TestStateLeftOnAPooledConnectionEndsBatches(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Start(t), &redis.Options{PoolSize: 1}, delayAll(gathering))
	r.setOutside("k", "in database 0")
	r.heat("k")
	r.untilBatched(4, func() { r.together("k", times(4, func(int) { r.get("k") })...) })
	require.NoError(t, r.rdb.Do(bg, "select", 1).Err())
	before := r.metric("batches_total")
	r.together("k", times(4, func(int) { assert.Equal(t, redis.Nil, r.rdb.Get(bg, "k").Err()) })...)
	assert.Equal(t, before, r.metric("batches_total"))
}
