package hotkey_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
)

// oneCommand is a Limit that allows one command in a test's life.
const oneCommand = 1e-6

// useUpLimit makes key hot, and reads its TTL until that is refused.
func (r *rig) useUpLimit(key string) {
	r.t.Helper()
	r.heat(key)
	r.await("the limit is used up", func() bool { return errors.Is(r.rdb.PTTL(bg, key).Err(), hotkey.ErrLimited) })
}

func TestWritesOverALimitStarveNoCacheableRead(t *testing.T) {
	t.Parallel()
	for name, read := range map[string]func(rdb redis.UniversalClient) error{
		"alone": func(rdb redis.UniversalClient) error { return rdb.Get(bg, "item").Err() },
		"mget":  func(rdb redis.UniversalClient) error { return rdb.MGet(bg, "item", "cold").Err() },
		"pipeline": func(rdb redis.UniversalClient) error {
			_, err := rdb.Pipelined(bg, func(p redis.Pipeliner) error { p.Exists(bg, "cold"); return p.Get(bg, "item").Err() })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "item", MaxStale: time.Second, Limit: 100}}})
			r.setOutside("item", 0)
			r.cached("item")
			inBackground(t, 2, func() {
				for range 20 {
					r.rdb.Incr(bg, "item")
				}
				<-time.After(time.Millisecond)
			})
			r.await("writes are refused", func() bool { return r.metric("limited_requests_total") > 0 })
			var reads, failed int
			for end := clock.Now() + 1500*time.Millisecond; clock.Now() < end; <-time.After(time.Millisecond) {
				if reads++; read(r.rdb) != nil {
					failed++
				}
			}
			assert.Zero(t, failed, "of %d reads", reads)
		})
	}
}

func TestALimitRefusesNoFill(t *testing.T) {
	t.Parallel()
	onEveryClient(t, cacheAll(), nil, func(t *testing.T, r *rig) {
		r.cached("item")
		require.NoError(t, r.SetRules([]hotkey.Rule{{Match: "*", MaxStale: time.Hour, Limit: oneCommand}}))
		r.useUpLimit("item")
		require.NoError(t, r.rdb.Del(bg, "item").Err())
		r.setOutside("item", "w")
		r.requireUntilCached("item", "w")
	})
}

func TestALimitRefusesNoDeletion(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "k", Limit: oneCommand}}}, nil, func(t *testing.T, r *rig) {
		r.useUpLimit("k")
		for _, name := range []string{"del", "unlink"} {
			r.setOutside("k", "v")
			assert.Equal(t, int64(1), r.rdb.Do(bg, name, "k").Val(), name)

			r.setOutside("k", "v")
			pipe := r.rdb.Pipeline()
			refused, deleted := pipe.Append(bg, "k", "w"), pipe.Do(bg, name, "k")
			_, _ = pipe.Exec(bg)
			assert.ErrorIs(t, refused.Err(), hotkey.ErrLimited)
			assert.Equal(t, int64(1), deleted.Val(), name)
		}
	})
}

func TestARefusedWriteInvalidatesNothing(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{0, time.Millisecond} { // with one, a batch refuses the INCR
		t.Run(delay.String(), func(t *testing.T) {
			t.Parallel()
			cfg := hotkey.Config{Rules: []hotkey.Rule{{Match: "k", MaxStale: time.Hour, MaxDelay: delay, Limit: oneCommand}}}
			onEveryClient(t, cfg, noTracking, func(t *testing.T, r *rig) {
				r.setOutside("k", 1)
				r.cached("k")
				r.useUpLimit("k")
				require.ErrorIs(t, r.rdb.Set(bg, "k", 2, 0).Err(), hotkey.ErrLimited)
				require.ErrorIs(t, r.rdb.Incr(bg, "k").Err(), hotkey.ErrLimited)
				_, err := r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { p.Incr(bg, "other"); return p.Incr(bg, "k").Err() })
				require.ErrorIs(t, err, hotkey.ErrLimited)
				assert.Zero(t, r.metric("invalidations_total", "own_write"))
				r.requireUntilCached("k", "1")
			})
		})
	}
}

func TestFoldedReadsAreChargedOnce(t *testing.T) {
	t.Parallel()
	// The Limit allows 10 commands at once, and MaxDelay sends 20 a second.
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxDelay: 50 * time.Millisecond, Limit: 100}}})
	r.setOutside("k", "v")
	r.heat("k", "warm")
	r.await("batches have a connection", func() bool {
		inParallel(4, func(int) { r.get("warm") })
		return r.metric("requests_total", "shared") > 0
	})
	gets := r.calls("get")
	inParallel(30, func(int) {
		for range 5 {
			if !assert.NoError(t, r.rdb.Get(bg, "k").Err()) {
				return
			}
		}
	})
	assert.Less(t, r.calls("get")-gets, 75)
}

func TestRefusedRequestsAreNotAbsorbed(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow, Rules: []hotkey.Rule{{Match: "k", Limit: oneCommand}}})
	r.heat("k")
	answered := r.metric("requests_total")
	for range 50 {
		r.rdb.Incr(bg, "k")
		r.get("k")
	}
	assert.Equal(t, answered+1, r.metric("requests_total"))
	assert.Equal(t, 99.0, r.metric("limited_requests_total"))
	k := r.hotKey("k")
	assert.Zero(t, k.Absorbed)
	assert.InEpsilon(t, 0.99, k.Refused/(k.Reads+k.Writes), 0.001)
	refused := r.metric("key_refused_requests_per_second")
	assert.InEpsilon(t, 99, refused/r.metric("key_redis_requests_per_second"), 0.2)
	assert.InEpsilon(t, 99, refused/r.metric("key_redis_round_trips_per_second"), 0.2)
}

func TestTheFirstDelayedBatchOfAClientIsFoldedToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "k", MaxDelay: time.Second, Limit: 100}}})
	r.setOutside("k", "v")
	r.heat("k")
	r.get("k") // a kind of command joins batches once it has worked alone
	inParallel(30, func(int) { assert.NoError(t, r.rdb.Get(bg, "k").Err()) })
}

func TestALimitRefusesNoFillOfAKeyThatIsNewToItsNode(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "item", MaxStale: time.Hour, Limit: oneCommand}}}, nil, func(_ *testing.T, r *rig) {
		r.setOutside("item", "v")
		r.useUpLimit("item")
		r.requireUntilCached("item", "v")
	})
}
