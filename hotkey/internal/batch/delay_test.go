package batch

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBatchesLeaveOnceInMaxDelay(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		var calls []*outcome
		for range 100 {
			calls = append(calls, f.call(bg, f.delayed(), get("k")))
			time.Sleep(3*ms + time.Microsecond)
		}
		settle()
		for i, o := range calls {
			require.NoError(f.t, o.err)
			assert.LessOrEqual(f.t, o.at-time.Duration(i)*(3*ms+time.Microsecond), delay+f.latency)
		}
		require.Len(f.t, f.trips, 16)
		for i, trip := range f.trips {
			assert.Equal(f.t, time.Duration(i)*delay, trip.at, "the first does not wait")
		}
	})
}

func TestKeysWithOneMaxDelayLeaveTogetherAndOthersDoNotWait(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		f.hold()
		f.call(bg, f.delayed(), get("a"))
		time.Sleep(5 * ms)
		f.call(bg, Terms{MaxDelay: delay, Pace: new(Pace)}, get("b"))
		f.call(bg, Terms{}, get("c"))
		settle()
		assert.Equal(f.t, []trip{{5 * ms, []string{"get c"}, false}, {delay, []string{"get a", "get b"}, true}}, f.trips)
	})
}

func TestLonelyWaitsAreGivenUpAndTriedAgain(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		calls := 0
		for ; f.now() < 10*time.Second; calls++ {
			_, err := f.Do(bg, get("k"), f.delayed())
			require.NoError(f.t, err)
		}
		assert.Greater(f.t, calls, 9000, "of 10,000 without MaxDelay")

		time.Sleep(restFactor * delay)
		f.together(get("k"), get("k"))
		assert.Len(f.t, f.sent(true), 1)
	})
}

func TestACallWithANearDeadlineDoesNotWait(t *testing.T) {
	inBubble(t, redis.Options{ContextTimeoutEnabled: true}, func(f *fake) {
		f.hold()
		near, far := f.call(f.within(delay+5*ms), f.delayed(), get("near")), f.call(f.within(time.Second), f.delayed(), get("far"))
		settle()
		assert.Equal(f.t, outcome{at: f.latency}, *near)
		assert.Equal(f.t, outcome{at: delay + f.latency}, *far)
	})
}

func TestTheRoundTripIsKnownBeforeAnyBatchHasLeft(t *testing.T) {
	inBubble(t, redis.Options{ContextTimeoutEnabled: true}, func(f *fake) {
		f.latency = 30 * ms
		f.together(get("k"))
		f.hold()
		o := f.call(f.within(45*ms), f.delayed(), get("k"))
		settle()
		assert.NoError(f.t, o.err)
	})
}

func TestOneSlowBatchDoesNotEndWaitingForGood(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		f.latency = time.Second
		f.together(get("k"), get("k"))
		f.latency = ms
		f.hold()
		for range 20 {
			f.call(f.within(200*ms), f.delayed(), get("k"))
			time.Sleep(3 * ms)
		}
		settle()
		assert.NotEmpty(f.t, f.sent(true))
	})
}

func TestWaitingMakesNoBurstOfSingleCommands(t *testing.T) {
	for _, conns := range []int{0, 1} {
		inBubble(t, redis.Options{}, func(f *fake) {
			f.conns, f.idleSingles, f.latency = conns, 2, 50*ms // so a connection is never idle in time
			for range 100 {
				f.call(bg, f.delayed(), get("k"))
				time.Sleep(2*ms + time.Microsecond)
			}
			settle()
			singles := map[time.Duration]int{}
			for _, trip := range f.trips {
				if !trip.batched {
					singles[trip.at]++
					require.LessOrEqual(f.t, singles[trip.at], f.idleSingles)
				}
			}
		})
	}
}

func TestACallerThatLeavesEarlyIsWithdrawn(t *testing.T) {
	for leaver := range 3 {
		inBubble(t, redis.Options{}, func(f *fake) {
			f.hold()
			var calls []*outcome
			ctx, cancel := context.WithCancel(bg)
			for i := range 3 {
				calls = append(calls, f.call(map[bool]context.Context{true: ctx, false: bg}[i == leaver], f.delayed(), incr("incr", "k")))
			}
			time.Sleep(5 * ms)
			cancel()
			settle()
			assert.Equal(f.t, outcome{err: context.Canceled, at: 5 * ms}, *calls[leaver])
			assert.NoError(f.t, calls[(leaver+1)%3].err)
			assert.Equal(f.t, [][]string{{"incrby k 2"}}, f.sent(true))
		})
	}
}

func TestACallerLeavesASentBatchOnlyAsItWouldLeaveGoRedis(t *testing.T) {
	for _, heeds := range []bool{false, true} {
		inBubble(t, redis.Options{ContextTimeoutEnabled: heeds}, func(f *fake) {
			f.latency = time.Second
			f.hold()
			ctx, cancel := context.WithCancel(bg)
			hastyCmd := incr("incr", "a")
			hasty, cancelled := f.call(f.within(100*ms), f.delayed(), hastyCmd), f.call(ctx, f.delayed(), incr("incr", "b"))
			patient := f.call(bg, f.delayed(), incr("incr", "c"))
			time.Sleep(50 * ms)
			cancel()
			settle()
			answered := outcome{Result: Result{Company: 2}, at: delay + time.Second}
			assert.Equal(f.t, answered, *patient)
			assert.Equal(f.t, answered, *cancelled)
			if heeds {
				assert.Equal(f.t, outcome{err: context.DeadlineExceeded, at: 100 * ms}, *hasty)
				assert.Zero(f.t, hastyCmd.Val(), "the command is the caller's again")
			} else {
				assert.Equal(f.t, answered, *hasty)
			}
		})
	}
}

func TestAPipelineThatRunsOutOfTimeDoesNotKeepItsRedirect(t *testing.T) {
	inBubble(t, redis.Options{ContextTimeoutEnabled: true}, func(f *fake) {
		f.latency = time.Second
		f.hold()
		f.call(bg, f.delayed(), get("other"))
		cmd := incr("incr", "k")
		cmd.SetErr(replyError("MOVED 1 127.0.0.1:1")) // which says that it has not run
		_, err := f.DoForCluster(f.within(100*ms), []redis.Cmder{cmd}, f.delayed(), f.sendAll)
		require.NoError(f.t, err)
		assert.ErrorIs(f.t, cmd.Err(), context.DeadlineExceeded)
	})
}

func TestEstimateFollowsMaxDelay(t *testing.T) {
	var e Estimate
	would := func(at time.Duration, t Terms, cmd redis.Cmder) Result {
		defer e.End()
		return e.Begin([]redis.Cmder{cmd}, t, at)
	}
	delayed := Terms{MaxDelay: delay}
	assert.Equal(t, Result{}, would(0, delayed, incr("incr", "k")))
	assert.Equal(t, Result{Company: 1, Folded: true}, would(ms, delayed, incr("incrby", "k", 5)))
	assert.Equal(t, Result{Company: 1}, would(2*ms, delayed, get("k")))
	assert.Equal(t, Result{}, would(delay, delayed, get("k")))
	assert.Equal(t, Result{}, would(3*delay, Terms{}, get("k")))
	assert.Equal(t, Result{}, would(3*delay, Terms{}, get("k")), "calls that do not overlap")
}
