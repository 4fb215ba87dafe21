package soak

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const (
	crowd = 8
	// attempts is how often go-redis sends a command at most.
	attempts = 4
)

func inParallel(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}

// tearReplies is a Cutter's rule that ends one reply in twenty early.
func tearReplies([]byte) int {
	if rand.IntN(20) > 0 {
		return redistest.NoCut
	}
	return rand.IntN(24)
}

// checkIncrements has a crowd increment a new counter. No two may get the same
// total, and none may be applied more often than go-redis sends it.
func (r *run) checkIncrements(name string) {
	r.writing.RLock()
	defer r.writing.RUnlock()
	field, failovers := strconv.Itoa(rand.Int()), r.failovers.Load()
	var totals [crowd]int64 // 0 after an error
	inParallel(crowd, func(i int) { totals[i] = r.client.HIncrBy(bg, name, field, 1).Val() })
	r.client.HDel(bg, name, field)
	if failovers%2 == 1 || r.failovers.Load() != failovers {
		return // a deposed primary counts by itself
	}
	seen := map[int64]bool{}
	for _, total := range totals {
		assert.False(r.t, total > 0 && seen[total], "%s: the totals %v", name, totals)
		assert.LessOrEqual(r.t, total, int64(crowd*attempts), name)
		seen[total] = true
	}
	r.checked.Add(crowd)
}

// checkEchoes has a crowd run scripts that return their argument, alone and in
// pipelines, some with deadlines.
func (r *run) checkEchoes(name func() string) {
	inParallel(crowd, func(i int) {
		ctx, words := bg, []string{strconv.Itoa(rand.Int()), strconv.Itoa(rand.Int())}
		if i%3 == 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(bg, rand.N(10*maxDelay))
			defer cancel()
		}
		var echoes []*redis.Cmd
		echo := func(to redis.Scripter) {
			echoes = append(echoes, to.Eval(ctx, "return ARGV[1]", []string{name()}, words[len(echoes)]))
		}
		if i%2 == 0 {
			echo(r.client)
		} else {
			pipe := r.client.Pipeline()
			echo(pipe)
			echo(pipe)
			_, _ = pipe.Exec(ctx)
		}
		for j, cmd := range echoes {
			if err := cmd.Err(); err != nil {
				assert.NotErrorIs(r.t, err, context.Canceled)
				assert.NotContains(r.t, err.Error(), "hotkey")
			} else {
				assert.Equal(r.t, words[j], cmd.Val())
				r.checked.Add(1)
			}
		}
	})
}

func TestFoldedIncrementsGiveEachTotalOnce(t *testing.T) {
	const clients, callers = 20, 100
	each := 20
	if *duration > 0 {
		each = 1_000_000 / clients / callers
	}
	server := redistest.Start(t)
	totals := make([]atomic.Int32, clients*callers*each+1)
	var rdbs []*redis.Client
	for range clients {
		rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: time.Minute}))
		hook, err := hotkey.New(rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxDelay: maxDelay}}})
		require.NoError(t, err)
		rdb.AddHook(redistest.Closing(t, hook))
		require.NoError(t, hook.Pin("views", time.Hour))
		_, _ = hook.Get(bg, "views") // which finds the hook's place in the client
		rdbs = append(rdbs, rdb)
	}
	inParallel(clients*callers, func(i int) {
		for range each {
			total, err := rdbs[i%clients].Incr(bg, "views").Result()
			if !assert.NoError(t, err) || !assert.Less(t, int(total), len(totals)) {
				return
			}
			totals[total].Add(1)
		}
	})
	for total := 1; total < len(totals); total++ {
		if n := totals[total].Load(); n != 1 {
			t.Fatalf("%d callers got the total %d", n, total)
		}
	}
	singles, err := redistest.Calls(bg, server.Client(t), "incr")
	require.NoError(t, err)
	t.Logf("%d of %d increments were not folded", singles, len(totals)-1)
	assert.Less(t, singles, len(totals)/2)
}
