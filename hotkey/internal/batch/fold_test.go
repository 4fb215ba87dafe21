package batch

import (
	"io"
	"math"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/limit"
)

func TestIdenticalReadsFoldAndFollowTheWrites(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		a, b, again := get("a"), get("b"), get("a")
		outcomes := f.together(a, b, incr("incr", "a"), again)
		assert.Equal(f.t, [][]string{{"incr a", "get a", "get b"}}, f.sent(true))
		assert.Equal(f.t, []string{"a=1", "b=0", "a=1"}, []string{a.Val(), b.Val(), again.Val()})
		assert.Equal(f.t, Result{Company: 3}, outcomes[0].Result)
		assert.Equal(f.t, Result{Company: 3, Folded: true}, outcomes[3].Result)
	})
}

func TestWhichIncrementsFold(t *testing.T) {
	for name, c := range map[string]struct {
		calls  [][]any
		sent   []string
		totals []int64
	}{
		"up":   {[][]any{{"incr", "k"}, {"incrby", "k", 5}, {"decrby", "k", "-2"}}, []string{"incrby k 8"}, []int64{1, 6, 8}},
		"down": {[][]any{{"decr", "k"}, {"decrby", "k", 5}}, []string{"incrby k -6"}, []int64{-1, -6}},
		"each sign apart": {[][]any{{"incr", "k"}, {"decr", "k"}, {"incr", "k"}, {"decr", "k"}},
			[]string{"incrby k 2", "incrby k -2"}, []int64{1, 1, 2, 0}},
		"each field apart": {[][]any{{"hincrby", "k", "a", 1}, {"hincrby", "k", "b", 2}, {"hincrby", "k", "a", 3}, {"incr", "k"}},
			[]string{"hincrby k a 4", "hincrby k b 2", "incr k"}, []int64{1, 2, 4, 1}},
		"a sum that would overflow": {[][]any{{"decr", "k"}, {"incrby", "k", math.MaxInt64}, {"incr", "k"}},
			[]string{"decr k", "incrby k 9223372036854775807", "incr k"}, []int64{-1, math.MaxInt64 - 1, math.MaxInt64}},
		"numbers that the server refuses": {[][]any{{"incr", "k"}, {"incrby", "k", "+1"}, {"incrby", "k", "01"}, {"incrby", "k", 1.5}},
			[]string{"incr k", "incrby k +1", "incrby k 01", "incrby k 1.5"}, []int64{1, 0, 0, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, redis.Options{}, func(f *fake) {
				var cmds []redis.Cmder
				for _, args := range c.calls {
					cmds = append(cmds, incr(args...))
				}
				f.together(cmds...)
				assert.Equal(f.t, [][]string{c.sent}, f.sent(true))
				for i, cmd := range cmds {
					assert.Equal(f.t, c.totals[i], cmd.(*redis.IntCmd).Val())
				}
			})
		})
	}
}

func TestIncrementsDoNotFoldWithoutMaxDelay(t *testing.T) {
	s, _, _ := describe([]redis.Cmder{incr("incr", "k")}, &Terms{}, nil)
	assert.Equal(t, never, s.folds)
}

func TestARefusedSumGoesSingly(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		f.counters["k"] = math.MaxInt64 - 2
		failures := 0
		for _, o := range f.together(incr("incr", "k"), incr("incr", "k"), incr("incr", "k")) {
			if o.err != nil {
				failures++
			}
		}
		assert.Equal(f.t, 1, failures)
		assert.Len(f.t, f.sent(false), 3)
		assert.EqualValues(f.t, math.MaxInt64, f.counters["k"])
	})
}

func TestASumWithAnUnknownOutcomeIsNotRepeated(t *testing.T) {
	inBubble(t, redis.Options{MaxRetries: 3}, func(f *fake) {
		f.before = func([]redis.Cmder) error { return io.EOF }
		outcomes := f.together(incr("incr", "k"), incr("incr", "k"), incr("incr", "single"))
		assert.Equal(f.t, []error{io.EOF, io.EOF, nil}, []error{outcomes[0].err, outcomes[1].err, outcomes[2].err})
		assert.Equal(f.t, [][]string{{"incr single"}}, f.sent(false))
	})
}

func TestALimitChargesOnlyWhatIsSent(t *testing.T) {
	inBubble(t, redis.Options{}, func(f *fake) {
		f.hold()
		terms := f.delayed()
		terms.Limiter = limit.New(1)
		first, folded, other := f.call(bg, terms, get("a")), f.call(bg, terms, get("a")), f.call(bg, terms, get("b"))
		settle()
		assert.Equal(f.t, []error{nil, nil, limit.ErrExceeded}, []error{first.err, folded.err, other.err})
	})
}

func TestAWriteIsNotSentAgainAfterAPanicThatFollowedIt(t *testing.T) {
	inBubble(t, redis.Options{MaxRetries: 3}, func(f *fake) {
		f.before = func(cmds []redis.Cmder) error {
			cmds[0].SetErr(redis.Nil)
			panic("in a handler of push messages")
		}
		outcomes := f.together(incr("incr", "a"), incr("incr", "b"), get("c"))
		require.Error(f.t, outcomes[1].err)
		assert.NoError(f.t, outcomes[2].err)
		assert.Equal(f.t, [][]string{{"get c"}}, f.sent(false))
	})
}

func TestACommandThatTheACLDeniesIsNotProvenByItsPipeline(t *testing.T) {
	var p provenShapes
	missing, denied := get("k"), incr("decr", "k")
	missing.SetErr(redis.Nil)
	denied.SetErr(replyError("NOPERM this user has no permissions to run the 'decr' command"))
	p.learn([]redis.Cmder{missing, denied}, redis.Nil)
	for cmd, want := range map[redis.Cmder]bool{missing: true, denied: false} {
		_, _, proven := describe([]redis.Cmder{cmd}, &Terms{}, &p)
		assert.Equal(t, want, proven, cmd.Name())
	}
}
