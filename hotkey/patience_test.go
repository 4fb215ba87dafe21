package hotkey_test

import (
	"bytes"
	"context"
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

// These tests are of the promise that the hook is never why a command fails.

const slowCallers = 12

// slowRig has a hot key "k", a connection for each caller and some for batches,
// and from then on a slow link. It counts the GETs that are sent.
func slowRig(t *testing.T, opts redis.Options, roundTrip time.Duration) (*rig, *atomic.Int64) {
	server, cutter, gets := redistest.Start(t), new(redistest.Cutter), new(atomic.Int64)
	proxy := redistest.StartProxy(t, server)
	opts.Addr, opts.Dialer, opts.PoolSize = proxy.Addr, cutter.Dial, 2*slowCallers
	r := hooked(t, redistest.Closing(t, redis.NewClient(&opts)), hotkey.Config{})
	require.NoError(t, server.Client(t).Set(bg, "k", "v", 0).Err())
	r.heat("k")
	r.await("each caller has a connection", func() bool {
		inParallel(opts.PoolSize, func(int) { r.rdb.Do(bg, "blpop", "nothing", "0.01") })
		return int(r.rdb.PoolStats().IdleConns) >= slowCallers
	})
	r.untilBatched(2, func() { inParallel(slowCallers, func(int) { r.get("k") }) })
	cutter.SetRule(func(request []byte) int {
		gets.Add(int64(bytes.Count(request, []byte("\r\nget\r\n"))))
		return redistest.NoCut
	})
	proxy.Delay(roundTrip / 2)
	return r, gets
}

// staggered runs the callers in threes, each three while the earlier ones wait for replies.
func staggered(call func()) {
	inParallel(slowCallers, func(i int) {
		<-time.After(time.Duration(i/3) * 20 * time.Millisecond)
		call()
	})
}

func TestADeadlineThatPlainGoRedisMeetsIsMet(t *testing.T) {
	t.Parallel()
	const roundTrip = 600 * time.Millisecond
	for name, c := range map[string]struct {
		heeds    bool
		deadline time.Duration
	}{
		"short of two round trips":                    {true, roundTrip * 7 / 4},
		"short of one, which go-redis does not go by": {false, roundTrip * 3 / 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, gets := slowRig(t, redis.Options{ContextTimeoutEnabled: c.heeds}, roundTrip)
			staggered(func() {
				ctx, cancel := context.WithTimeout(bg, c.deadline)
				defer cancel()
				assert.NoError(t, r.rdb.Get(ctx, "k").Err())
			})
			assert.LessOrEqual(t, gets.Load(), int64(slowCallers))
		})
	}
}

func TestAReadThatTimesOutIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, heeds := range []bool{false, true} {
		r, gets := slowRig(t, redis.Options{ContextTimeoutEnabled: heeds, ReadTimeout: 400 * time.Millisecond, MaxRetries: -1}, 1200*time.Millisecond)
		staggered(func() { assert.ErrorContains(t, r.rdb.Get(bg, "k").Err(), "timeout") })
		assert.LessOrEqual(t, gets.Load(), int64(slowCallers))
	}
}

func TestThePoolRecoversFromASilentNetworkAsItsCallersDo(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr, ReadTimeout: -1, ContextTimeoutEnabled: true}, hotkey.Config{})
	r.heat("k")
	r.untilBatched(2, func() { inParallel(12, func(int) { r.get("k") }) })
	proxy.Silence()
	inParallel(12, func(int) {
		ctx, cancel := context.WithTimeout(bg, 100*time.Millisecond)
		defer cancel()
		assert.Error(t, r.rdb.Get(ctx, "k").Err())
	})
	r.await("no caller's connection is left waiting", func() bool {
		stats := r.rdb.PoolStats()
		return stats.TotalConns == stats.IdleConns && stats.PipelineStats.TotalConns <= stats.PipelineStats.IdleConns+1 // one may be opening
	})
}

func TestTheFillsOfALargeMGetLeaveThePoolToOthers(t *testing.T) {
	t.Parallel()
	cfg := cacheAll()
	cfg.MaxKeys = 4000
	r := rigOn(t, redistest.Start(t), &redis.Options{MaxActiveConns: 10}, cfg)
	keys := make([]string, 2000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	r.heat(keys...)
	inBackground(t, 4, func() { assert.NoError(t, r.rdb.Set(bg, "unrelated", 1, 0).Err()) })
	r.await("memory answers all keys", func() bool {
		return r.hits(func() { require.NoError(t, r.rdb.MGet(bg, keys...).Err()) }) == len(keys)
	})
}
