package hotkey_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
)

// arrive has 300 requests arrive at odd times, as at a web server.
func arrive(request func(i int)) {
	inParallel(20, func(worker int) {
		random := rand.New(rand.NewPCG(uint64(worker), 0))
		for i := range 15 {
			<-time.After(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
			request(worker + i)
		}
	})
}

// socketReads is most of what commands cost the server.
func (r *rig) socketReads() int {
	r.t.Helper()
	n, err := strconv.Atoi(r.outside.InfoMap(bg, "stats").Item("Stats", "total_reads_processed"))
	require.NoError(r.t, err)
	return n
}

func TestEachKindOfAdviceLowersTheLoadAndFailsNothing(t *testing.T) {
	t.Parallel()
	const binary = "\xff\x00\x9c*"
	unlock := redis.NewScript("return redis.call('del', KEYS[1])")
	get := func(r *rig, key string, _ int) error { return r.rdb.Get(bg, key).Err() }
	incr := func(r *rig, key string, _ int) error { return r.rdb.Incr(bg, key).Err() }
	mixed := func(r *rig, key string, i int) error {
		if i%2 == 0 {
			return incr(r, key, i)
		}
		return get(r, key, i)
	}
	delays := func(rule hotkey.Rule) bool { return rule.MaxDelay > 0 }
	caches := func(rule hotkey.Rule) bool { return rule.MaxStale > 0 && !rule.SkipLocal && !rule.LagOwnWrites }
	lags := func(rule hotkey.Rule) bool { return rule.LagOwnWrites }
	for name, c := range map[string]struct {
		key     string
		rule    hotkey.Rule // for "*"
		request func(r *rig, key string, i int) error
		wanted  func(hotkey.Rule) bool
	}{
		"counter": {"views", hotkey.Rule{}, incr, delays},
		"lock": {"lock:1", hotkey.Rule{Limit: 1e6}, func(r *rig, key string, _ int) error {
			if !r.rdb.SetNX(bg, key, 1, time.Minute).Val() {
				return nil
			}
			return unlock.Run(bg, r.rdb, []string{key}).Err()
		}, delays},
		"fresh":        {"k", hotkey.Rule{}, func(r *rig, key string, _ int) error { return r.rdb.Get(hotkey.Fresh(bg), key).Err() }, delays},
		"reads":        {"item:[1]", hotkey.Rule{}, get, caches},
		"binary":       {binary, hotkey.Rule{}, get, caches},
		"skip local":   {"k", hotkey.Rule{MaxStale: time.Second, FromFollowers: true, SkipLocal: true}, nil, caches},
		"own writes":   {"k", hotkey.Rule{MaxStale: time.Second}, mixed, lags},
		"both at once": {"k", hotkey.Rule{}, mixed, lags},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.rule.Match = "*"
			if c.request == nil {
				c.request = func(r *rig, key string, _ int) error { return r.rdb.MGet(bg, key).Err() }
			}
			r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{c.rule}})
			r.setOutside(c.key, 1)
			r.heat(c.key, "other")
			load := r.socketReads
			if !c.wanted(hotkey.Rule{MaxDelay: 1}) {
				load = func() int { return r.calls("get") + r.calls("mget") }
			}
			round := func() int {
				before := load()
				arrive(func(i int) { assert.NoError(t, c.request(r, c.key, i)) })
				return load() - before
			}

			var before int
			var advised *hotkey.Rule
			r.await("the page gives the advice", func() bool {
				before = max(before, round())
				view, _ := r.page()
				for i, remedy := range view.Keys[0].Remedies {
					assert.Zero(t, remedy.Rule.Limit)
					assert.NotEmpty(t, remedy.Cost)
					assert.Contains(t, view.Keys[0].Place, "first")
					assert.True(t, i == 0 || remedy.Rule.MaxDelay == 0, "the exact remedy comes first")
					if c.wanted(remedy.Rule) {
						advised = &remedy.Rule
					}
				}
				return advised != nil
			})
			file, err := json.Marshal(map[string][]hotkey.Rule{"rules": {*advised, c.rule}})
			require.NoError(t, err)
			rules, err := hotkey.ReadRules(bytes.NewReader(file))
			require.NoError(t, err)
			require.NoError(t, r.SetRules(rules))
			r.await("the load has halved", func() bool { return round() < before/2 })
			assert.Equal(t, "*", r.hotKey("other").Rule)
			assert.Zero(t, r.metric("failed_requests_total")+r.metric("limited_requests_total"))
		})
	}
}

func TestThePageGivesATrueReasonAndNoRuleThatCannotHelp(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{})
	pipe := func(p redis.Pipeliner, n int, queue func(redis.Pipeliner)) {
		for range n {
			queue(p)
		}
		_, _ = p.Exec(bg)
	}
	large := strings.Repeat("x", 40<<10)
	for key, c := range map[string]struct {
		why     string
		batches bool
		request func(key string)
	}{
		"fresh":  {"Fresh", true, func(key string) { r.rdb.Get(hotkey.Fresh(bg), key) }},
		"random": {"cannot be reused", true, func(key string) { r.rdb.SRandMember(bg, key) }},
		"after a write": {"after a write", true, func(key string) {
			pipe(r.rdb.Pipeline(), 1, func(p redis.Pipeliner) { p.Incr(bg, key); p.Get(bg, key); p.Get(bg, key) })
		}},
		"tx read":  {"transactions", false, func(key string) { pipe(r.rdb.TxPipeline(), 1, func(p redis.Pipeliner) { p.Get(bg, key) }) }},
		"tx write": {"transactions", false, func(key string) { pipe(r.rdb.TxPipeline(), 1, func(p redis.Pipeliner) { p.Incr(bg, key) }) }},
		"long":     {"long pipelines", false, func(key string) { pipe(r.rdb.Pipeline(), 9, func(p redis.Pipeliner) { p.Incr(bg, key) }) }},
		"large":    {"32 KiB", false, func(key string) { r.rdb.Set(bg, key, large, 0) }},
		"blocking": {"block", false, func(key string) { r.rdb.RPush(bg, key, 1, 2); r.rdb.BLPop(bg, 0, key); r.rdb.BLPop(bg, 0, key) }},
	} {
		r.heat(key)
		r.await("the page explains "+key, func() bool {
			for range 300 {
				c.request(key)
			}
			_, keys := r.page()
			for _, remedy := range keys[key].Remedies {
				require.True(t, c.batches && remedy.Rule.MaxStale == 0, "%s: %+v", key, remedy)
			}
			return strings.Contains(keys[key].Why, c.why)
		})
	}
	require.NoError(t, r.SetRules(cacheAll().Rules))
	r.cached("absorbed")
	r.await("an absorbed key needs no reason", func() bool {
		r.get("absorbed")
		_, keys := r.page()
		return keys["absorbed"].Reads > 0 && keys["absorbed"].Why == ""
	})
	require.NoError(t, r.rdb.Do(bg, "select", 1).Err())
	r.await("the page says that the hook only counts", func() bool {
		r.get("fresh")
		view, keys := r.page()
		return strings.Contains(view.CountOnly, "SELECT") && strings.Contains(keys["fresh"].Why, "only counts")
	})
}

func TestAKeyThatIsPartlyRefusedOrFailingStillGetsAdvice(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", Limit: 201}}})
	r.heat("views")
	var advised hotkey.Rule
	r.await("the page gives advice", func() bool {
		arrive(func(i int) {
			if r.rdb.Incr(bg, "views"); i%2 == 0 {
				r.rdb.LPop(bg, "views") // WRONGTYPE, and never refused
			}
		})
		_, keys := r.page()
		k := keys["views"]
		if len(k.Remedies) == 0 || !strings.Contains(k.Why, "refuses") || !strings.Contains(k.Why, "fail") {
			return false
		}
		advised = k.Remedies[0].Rule
		return true
	})
	require.NoError(t, r.SetRules([]hotkey.Rule{advised, {Match: "*", Limit: 201}}))
	arrive(func(int) { assert.NoError(t, r.rdb.Incr(bg, "views").Err()) })
}
