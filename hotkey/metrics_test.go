package hotkey_test

import (
	"log/slog"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func scrapeText(t *testing.T, hooks ...*hotkey.Hook) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	for _, h := range hooks {
		require.NoError(t, registry.Register(h.Collector()))
	}
	problems, err := testutil.GatherAndLint(registry)
	require.NoError(t, err)
	require.Empty(t, problems)
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
	require.Equal(t, 200, response.Code)
	return response.Body.String()
}

func TestNamesReachNoMetricOrLogUnlessShown(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	r := newRig(t, hotkey.Config{Logger: slog.New(slog.NewJSONHandler(&log, nil)), Rules: []hotkey.Rule{
		{Match: "user:*"}, {Match: "shown:*", ShowKeys: true},
	}})
	other, _ := clusterRig(t, 1, hotkey.Config{Name: "other", Fleet: &hotkey.Fleet{Name: "f"}, ObserveOnly: true})
	other.heat("token-s3cret")
	other.await("the hook has met the node", func() bool {
		other.get("token-s3cret")
		return other.metric("node_commands_total") > 0
	})
	r.heat("token-s3cret", "user:s3cret@example.com", "shown:1")
	log.await(t, `"key":"shown:1"`)
	text := scrapeText(t, r.Hook, other.Hook)
	assert.NotContains(t, text+log.String(), "s3cret")
	assert.Contains(t, text, `key="shown:1"`)
	assert.Contains(t, text, `key="",node="`+r.server.Addr+`",rule="user:*"`)
	for _, client := range []string{"default", "other"} {
		assert.Contains(t, text, `{client="`+client+`",id="`+other.Hot()[0].ID+`"`, "the id is equal across processes")
	}
	for name := range strings.FieldsSeq(`hot_keys promotions_total requests_total limited_requests_total absorbable_requests_total
		batchable_requests_total batches_total key_redis_round_trips_per_second key_refused_requests_per_second
		failed_requests_total key_failed_requests_per_second node_commands_total oversized_replies_total count_only dropped_events_total
		key_requests_per_second key_bytes_per_second key_redis_requests_per_second key_redis_bytes_per_second
		local_bytes local_capacity_bytes local_entries local_fills_total local_evictions_total
		invalidations_total tracking_links replica_failures_total fleet_up fleet_hot_keys fleet_failures_total`) {
		assert.Contains(t, text, "\nhotkey_"+name+"{")
	}
}

func TestOddNamesBreakNoScrapeAndDoNotCollide(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow, Threshold: 0.01, Rules: []hotkey.Rule{{Match: "[\xff]x", ShowKeys: true}, {Match: "*", ShowKeys: true}}})
	long, huge := strings.Repeat("é", 400), strings.Repeat("x", 100_000)
	names := []string{"", "\xffx", "\xfe", `\xfe`, "a\n\"b\"\x00", long + "1", long + "2", huge + "1", huge + "2"}
	for _, name := range names {
		r.get(name)
	}
	text := scrapeText(t, r.Hook)
	assert.Equal(t, len(names), strings.Count(text, "\nhotkey_key_bytes_per_second{"))
	assert.Less(t, len(text), 30_000)
}

func TestSeriesAreCappedAndVanishWhenKeysCool(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Hour}, {Match: "stock", ShowKeys: true}}})
	for i := range 30 {
		r.cached("item:" + strconv.Itoa(i))
	}
	r.heat("stock")
	r.await("the one key that reaches Redis has a series", func() bool {
		for i := range 30 * 100 {
			_, _ = r.Get(bg, "item:"+strconv.Itoa(i%30))
		}
		for range 10 {
			r.rdb.Incr(bg, "stock")
		}
		return r.metric("key_redis_requests_per_second", "stock") > 0
	})
	assert.Equal(t, 20, strings.Count(scrapeText(t, r.Hook), "\nhotkey_key_bytes_per_second{"))
	assert.Equal(t, 31.0, r.metric("hot_keys"))
	for _, k := range r.Hot() {
		require.NoError(t, r.Pin(k.Name, 0))
	}
	r.await("the series are gone", func() bool { return !strings.Contains(scrapeText(t, r.Hook), "hotkey_key_") })
}

func TestEveryRequestIsCountedOnceByItsSource(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "{t}local", MaxStale: time.Hour}}}, nil, func(t *testing.T, r *rig) {
		r.cached("{t}local")
		r.heat("{t}shared")
		before, local := r.metric("requests_total"), r.metric("requests_total", "local")
		inParallel(8, func(worker int) {
			for i := range 50 {
				r.get("{t}shared")
				r.get("{t}local")
				r.rdb.Set(bg, "cold"+strconv.Itoa(worker*50+i), 1, 0)
				r.rdb.MGet(bg, "{t}local", "{t}other")
				pipe := r.rdb.Pipeline()
				pipe.Get(bg, "{t}local")
				pipe.Get(bg, "cold")
				_, _ = pipe.Exec(bg)
			}
		})
		assert.Equal(t, before+400*7, r.metric("requests_total"))
		assert.Greater(t, r.metric("requests_total", "local"), local+400)
	})
}

func TestMetricsTellBatchedFromFolded(t *testing.T) {
	t.Parallel()
	const callers, each = 50, 4
	cfg := hotkey.Config{Window: maxWindow, Rules: []hotkey.Rule{{Match: "*", MaxDelay: 50 * time.Millisecond}}}
	onEveryClient(t, cfg, nil, func(t *testing.T, r *rig) {
		crowd := func(do func() redis.Cmder) {
			inParallel(callers, func(int) {
				for range each {
					assert.NoError(t, do().Err())
				}
			})
		}
		r.heat("{t}warm", "{t}warmer", "{t}board", "{t}views")
		r.await("the node takes batches", func() bool {
			r.rdb.Incr(bg, "{t}warmer")
			inParallel(4, func(int) { r.rdb.ZIncrBy(bg, "{t}warm", 1, "ann") })
			return r.metric("requests_total", "batched") > 0
		})
		board, views := r.hotKey("{t}board").ID, r.hotKey("{t}views").ID
		before, batched, batches := r.metric("requests_total"), r.metric("requests_total", "batched"), r.metric("batches_total")

		crowd(func() redis.Cmder { return r.rdb.ZIncrBy(bg, "{t}board", 1, "ann") })
		batched, batches = r.metric("requests_total", "batched")-batched, r.metric("batches_total")-batches
		assert.Greater(t, batched, callers*each/2.0)
		assert.Zero(t, r.metric("requests_total", "shared"))
		assert.Positive(t, batches)
		assert.Less(t, batches, batched/2)
		assert.Zero(t, r.hotKey("{t}board").Absorbed, "a batched command reaches Redis")
		trips := r.metric("key_redis_round_trips_per_second", board)
		assert.Positive(t, trips)
		assert.Less(t, trips, r.metric("key_redis_requests_per_second", board)/2)

		crowd(func() redis.Cmder { return r.rdb.Incr(bg, "{t}views") })
		assert.Greater(t, r.metric("requests_total", "shared"), callers*each/2.0)
		assert.Less(t, r.metric("key_redis_requests_per_second", views), r.metric("key_requests_per_second", views)/2)
		assert.Equal(t, before+2*callers*each, r.metric("requests_total"))
		assert.Zero(t, r.metric("batchable_requests_total")+r.metric("key_refused_requests_per_second"))
	})
}

func TestARequestThatGoesAloneIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow})
	r.heat("k")
	for range 100 {
		r.rdb.Incr(bg, "k")
	}
	k := r.hotKey("k")
	assert.InEpsilon(t, k.Writes, k.RoundTrips, 0.001)
	assert.Zero(t, r.metric("requests_total", "batched"))
}

func TestObserveOnlyCountsWhatMaxDelayWouldBatchAndFold(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{ObserveOnly: true, Rules: []hotkey.Rule{{Match: "*", MaxDelay: time.Second}}})
	r.heat("board", "views")
	for range 100 {
		r.rdb.ZIncrBy(bg, "board", 1, "ann")
	}
	batchable := r.metric("batchable_requests_total")
	assert.InDelta(t, 90, batchable, 10)
	assert.Zero(t, r.metric("absorbable_requests_total"))
	for range 100 {
		r.rdb.Incr(bg, "views")
	}
	assert.InDelta(t, 90, r.metric("absorbable_requests_total"), 10)
	assert.Equal(t, batchable, r.metric("batchable_requests_total"))
	assert.Zero(t, r.metric("batches_total")+r.metric("requests_total", "batched")+r.metric("requests_total", "shared"))
	assert.Equal(t, 100, r.calls("incr"))
}

func TestANodesCommandsLeaveOutTheFoldedAndTheRefused(t *testing.T) {
	t.Parallel()
	r, _ := clusterRig(t, 1, hotkey.Config{Rules: []hotkey.Rule{{Match: "views", MaxDelay: 20 * time.Millisecond, Limit: 20}}})
	r.heat("views")
	r.await("some are folded, and some refused", func() bool {
		inParallel(30, func(int) { r.rdb.Incr(bg, "views") })
		return r.metric("requests_total", "shared") > 100 && r.metric("limited_requests_total") > 0
	})
	assert.LessOrEqual(t, r.metric("node_commands_total"), r.metric("requests_total", "redis")+r.metric("requests_total", "batched")+10)
}

func TestFailedRequestsAreCountedOnEveryWay(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{Window: maxWindow}, nil, func(t *testing.T, r *rig) {
		r.heat("{t}hot")
		for _, key := range []string{"{t}hot", "{t}cold"} {
			require.NoError(t, r.outside.SAdd(bg, key, 1).Err())
			before := r.metric("failed_requests_total")
			r.get("{t}missing")
			r.rdb.EvalSha(bg, strings.Repeat("0", 40), []string{key})
			assert.Equal(t, before, r.metric("failed_requests_total"), "these are routine")
			r.get(key)
			r.rdb.Incr(bg, key)
			for _, pipe := range []redis.Pipeliner{r.rdb.Pipeline(), r.rdb.TxPipeline()} {
				pipe.Get(bg, "{t}missing")
				pipe.Get(bg, key)
				pipe.SCard(bg, key)
				_, _ = pipe.Exec(bg)
			}
			assert.Equal(t, before+4, r.metric("failed_requests_total"), key)
		}
		k := r.hotKey("{t}hot")
		assert.InEpsilon(t, 4.0/7, k.Failed/(k.Reads+k.Writes), 0.01)
		assert.Positive(t, r.metric("key_failed_requests_per_second", k.ID))
	})
}

func TestNeitherFailedNorRefusedRequestsAreAbsorbed(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr, ReadTimeout: 200 * time.Millisecond, MaxRetries: -1}, hotkey.Config{
		Window: maxWindow, Rules: []hotkey.Rule{{Match: "limited", Limit: 1}, {Match: "*", MaxDelay: 20 * time.Millisecond}},
	})
	r.heat("warm", "hung", "limited")
	r.await("reads are folded, and writes refused", func() bool {
		inParallel(20, func(int) { r.get("warm") })
		r.rdb.Incr(bg, "limited")
		return r.metric("requests_total", "shared") > 0 && r.hotKey("limited").Refused > 0
	})
	proxy.Silence()
	inParallel(20, func(int) { assert.Error(t, r.rdb.Get(bg, "hung").Err()) })
	_, keys := r.page()
	hung := r.hotKey("hung")
	assert.Equal(t, hung.Reads, hung.Failed)
	assert.Zero(t, hung.Absorbed+r.hotKey("limited").Absorbed)
	assert.Contains(t, keys["hung"].Why, "fail")
	assert.Empty(t, keys["hung"].Remedies)
	assert.Contains(t, keys["limited"].Why, "refuses")
}

func TestLoadIsChargedToTheNodeThatTakesIt(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 1, 1)
	r := rigOf(t, c.Primaries[0], func(tb testing.TB) *redis.ClusterClient {
		return redistest.Closing(tb, redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs(), ReadOnly: true}))
	}, hotkey.Config{Window: maxWindow})
	r.heat("read", "piped", "fresh", "mixed")
	for key, want := range map[string]struct {
		onReplica float64
		request   func(key string)
	}{
		"read": {1, func(key string) { r.get(key) }},
		"piped": {1, func(key string) {
			_, _ = r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { return p.Get(bg, key).Err() })
		}},
		"fresh": {0, func(key string) { r.rdb.Get(hotkey.Fresh(bg), key) }},
		"mixed": {0.5, func(key string) { r.get(key); r.rdb.Incr(bg, key) }},
	} {
		for range 200 {
			want.request(key)
		}
		for _, name := range []string{"key_requests_per_second", "key_redis_requests_per_second", "key_redis_round_trips_per_second"} {
			replica, primary := r.metric(name, idOf(key), c.Replicas[0].Addr), r.metric(name, idOf(key), c.Primaries[0].Addr)
			assert.InDelta(t, want.onReplica, replica/(replica+primary), 0.1, "%s of %s", name, key)
		}
	}
}
