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
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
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
		node_commands_total oversized_replies_total count_only dropped_events_total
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
