package hotkey_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
)

// player makes up commands. Two with the same seed make the same ones.
type player struct {
	*rand.Rand
	prefix string // of its keys
}

// dealer is a player on dealtKeys themselves.
type dealer struct{ *rand.Rand }

func (d dealer) read(c doer) redis.Cmder { return player{Rand: d.Rand}.read(c) }
func (d dealer) write(c doer)            { player{Rand: d.Rand}.write(c) }

var dealtKeys = []string{"{t}string", "{t}number", "{t}hash", "{t}list", "{t}set", "{t}zset", "{t}missing", "{u}string", "{v}\xff\x00"}

func (d player) named(i int) string { return d.prefix + dealtKeys[i] }

// key is usually one of the right type.
func (d player) key(usual int) string {
	if d.IntN(6) == 0 {
		usual = d.IntN(len(dealtKeys))
	}
	return d.named(usual)
}

func (d player) word() string { return []string{"a", "b", "", "\xff\r\n"}[d.IntN(4)] }

type doer interface {
	redis.Cmdable
	Do(ctx context.Context, args ...any) *redis.Cmd
}

func (d player) read(c doer) redis.Cmder {
	all := redis.ZRangeBy{Min: "-inf", Max: "+inf"}
	reads := []func() redis.Cmder{
		func() redis.Cmder { return c.Get(bg, d.key(0)) },
		func() redis.Cmder { return c.Get(bg, d.key(6)) },
		func() redis.Cmder { return c.Do(bg, "GET", []byte(d.key(1))) },
		func() redis.Cmder { return c.Do(bg, "get", d.key(0), "too many") },
		func() redis.Cmder { return c.MGet(bg, d.key(0), d.key(1), d.key(6), "{t}cold") },
		func() redis.Cmder { return c.Do(bg, "mget", d.key(0), d.key(0)) },
		func() redis.Cmder { return c.GetRange(bg, d.key(0), 0, int64(d.IntN(2))) },
		func() redis.Cmder { return c.StrLen(bg, d.key(0)) },
		func() redis.Cmder { return c.Exists(bg, d.key(6)) },
		func() redis.Cmder { return c.Type(bg, d.key(3)) },
		func() redis.Cmder { return c.HGet(bg, d.key(2), d.word()) },
		func() redis.Cmder { return c.HMGet(bg, d.key(2), "a", d.word()) },
		func() redis.Cmder { return c.HGetAll(bg, d.key(2)) },
		func() redis.Cmder { return c.Do(bg, "hgetall", d.key(2)) },
		func() redis.Cmder { return c.HExists(bg, d.key(2), d.word()) },
		func() redis.Cmder { return c.LRange(bg, d.key(3), 0, -1) },
		func() redis.Cmder { return c.LIndex(bg, d.key(3), int64(d.IntN(3))) },
		func() redis.Cmder { return c.SMembers(bg, d.key(4)) },
		func() redis.Cmder { return c.SMembersMap(bg, d.key(4)) },
		func() redis.Cmder { return c.SMIsMember(bg, d.key(4), "a", d.word()) },
		func() redis.Cmder { return c.SInter(bg, d.named(4), d.named(4)) },
		func() redis.Cmder { return c.ZScore(bg, d.key(5), d.word()) },
		func() redis.Cmder { return c.ZMScore(bg, d.key(5), "a", "b") },
		func() redis.Cmder { return c.ZRank(bg, d.key(5), d.word()) },
		func() redis.Cmder { return c.ZRangeByScoreWithScores(bg, d.key(5), &all) },
		func() redis.Cmder { return c.Do(bg, "zrange", d.key(5), 0, -1, "withscores") },
	}
	return reads[d.IntN(len(reads))]()
}

func (d player) write(c doer) redis.Cmder {
	writes := []func() redis.Cmder{
		func() redis.Cmder { return c.Set(bg, d.named([]int{0, 7, 8}[d.IntN(3)]), d.word(), 0) },
		func() redis.Cmder { return c.MSet(bg, d.named(0), d.word(), d.named(1), d.IntN(9)) },
		func() redis.Cmder { return c.Incr(bg, d.named(1)) },
		func() redis.Cmder { return c.DecrBy(bg, d.key(1), int64(d.IntN(5)-2)) },
		func() redis.Cmder { return c.Do(bg, "HINCRBY", d.key(2), "n", d.IntN(3)) },
		func() redis.Cmder { return c.HSet(bg, d.named(2), d.word(), d.word()) },
		func() redis.Cmder { return c.Do(bg, "HDEL", []byte(d.key(2)), d.word()) },
		func() redis.Cmder { return c.RPush(bg, d.named(3), d.word()) },
		func() redis.Cmder { return c.LPop(bg, d.key(3)) },
		func() redis.Cmder { return c.SAdd(bg, d.named(4), d.word()) },
		func() redis.Cmder { return c.ZIncrBy(bg, d.named(5), 0.5, d.word()) },
		func() redis.Cmder { return c.Del(bg, d.key(6)) },
		func() redis.Cmder { return c.Copy(bg, d.named(d.IntN(6)), d.named(6), 0, true) },
		func() redis.Cmder {
			return c.Eval(bg, "return redis.call('append', KEYS[1], 'x')", []string{d.named(0)})
		},
	}
	return writes[d.IntN(len(writes))]()
}

func (d player) command(c doer) redis.Cmder {
	if d.IntN(12) == 0 {
		return d.write(c)
	}
	return d.read(c)
}

// observed is all that a caller can see of a command.
type observed struct {
	Command string
	Value   any
	Err     string
}

func describeError(err error) string { return fmt.Sprintf("%T: %[1]v", err) }

func observe(cmd redis.Cmder) observed {
	o := observed{Command: fmt.Sprintf("%T %q", cmd, fmt.Sprint(cmd.Args())), Err: describeError(cmd.Err())}
	o.Value = reflect.ValueOf(cmd).MethodByName("Val").Call(nil)[0].Interface()
	if members, ok := o.Value.([]string); ok && strings.HasPrefix(cmd.Name(), "s") {
		slices.SortFunc(members, cmp.Compare) // this also changes the reply, which must affect nobody else
	}
	return o
}

func (d player) play(rdb redis.UniversalClient, moves int) (seen []observed) {
	for range moves {
		if d.IntN(10) > 0 {
			seen = append(seen, observe(d.command(rdb)))
			if d.IntN(200) == 0 {
				seen = append(seen, observe(rdb.Do(bg, "hget", d.key(2), struct{}{})))
			}
			continue
		}
		pipe := rdb.Pipeline()
		if d.IntN(4) == 0 {
			pipe = rdb.TxPipeline()
		}
		for range 1 + d.IntN(6) {
			d.command(pipe)
		}
		cmds, err := pipe.Exec(bg)
		for _, cmd := range cmds {
			seen = append(seen, observe(cmd))
		}
		if _, ring := rdb.(*redis.Ring); ring && err != nil {
			err = errors.New("that of whichever shard was first")
		}
		seen = append(seen, observed{Command: "Exec", Err: describeError(err)})
	}
	return seen
}

func TestRepliesEqualThoseOfAPlainClient(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{}, nil, func(t *testing.T, r *rig) {
		r.heat(dealtKeys...)
		for seed, rules := range [][]hotkey.Rule{nil, {{Match: "*", MaxStale: time.Hour}}} {
			require.NoError(t, r.SetRules(rules))
			var seen [2][]observed
			for i, rdb := range []redis.UniversalClient{r.outside, r.rdb} {
				for _, key := range dealtKeys {
					require.NoError(t, rdb.Del(bg, key).Err())
				}
				seen[i] = player{Rand: rand.New(rand.NewPCG(uint64(seed), 7))}.play(rdb, 2500)
			}
			for i := range seen[0] {
				require.Equal(t, seen[0][i], seen[1][i], "step %d after %v", i, seen[0][max(i-5, 0):i])
			}
		}
		assert.Greater(t, r.metric("requests_total", "local"), 100.0)
	})
}

// Each player has keys of its own, so that its replies do not depend on the others'.
func TestBatchedRepliesEqualThoseOfAPlainClient(t *testing.T) {
	t.Parallel()
	const players = 24
	play := func(rdb redis.UniversalClient) (seen [players][]observed) {
		inParallel(players, func(p int) {
			d := player{rand.New(rand.NewPCG(uint64(p), 10)), strconv.Itoa(p)}
			for i := range dealtKeys {
				rdb.Del(bg, d.named(i))
			}
			for range 10 {
				seen[p] = append(seen[p], observe(d.write(rdb)))
			}
			seen[p] = append(seen[p], d.play(rdb, 40)...)
		})
		return seen
	}
	onEveryClient(t, hotkey.Config{BatchAll: true}, nil, func(t *testing.T, r *rig) {
		want := play(r.outside)
		check := func() {
			r.await("calls travel together", func() bool {
				before := r.inCompany()
				for p, seen := range play(r.rdb) {
					require.Equal(t, want[p], seen)
				}
				return r.inCompany() > before+100
			})
		}
		check()
		for p := range players {
			for _, key := range dealtKeys {
				r.heat(strconv.Itoa(p) + key)
			}
		}
		check()
		require.NoError(t, r.SetRules(delayAll(2*time.Millisecond).Rules))
		check()
	})
}

func TestSharedRepliesEqualThoseOfAPlainClient(t *testing.T) {
	t.Parallel()
	onEveryClient(t, hotkey.Config{}, nil, func(t *testing.T, r *rig) {
		r.heat(dealtKeys...)
		setup := dealer{rand.New(rand.NewPCG(1, 8))}
		for range 100 {
			setup.write(r.rdb)
		}
		for seed := range uint64(150) {
			want := observe(dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.outside))
			inParallel(12, func(int) {
				assert.Equal(t, want, observe(dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.rdb)))
			})
		}
		assert.Positive(t, r.metric("requests_total", "shared"))
	})
}
