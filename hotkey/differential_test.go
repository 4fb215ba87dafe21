package hotkey_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
)

// dealer makes up commands. Two with the same seed make the same ones.
type dealer struct{ *rand.Rand }

var dealtKeys = []string{"{t}string", "{t}number", "{t}hash", "{t}list", "{t}set", "{t}zset", "{t}missing", "{u}string", "{v}\xff\x00"}

// key is usually one of the right type.
func (d dealer) key(usual int) string {
	if d.IntN(6) == 0 {
		usual = d.IntN(len(dealtKeys))
	}
	return dealtKeys[usual]
}

func (d dealer) word() string { return []string{"a", "b", "", "\xff\r\n"}[d.IntN(4)] }

type doer interface {
	redis.Cmdable
	Do(ctx context.Context, args ...any) *redis.Cmd
}

func (d dealer) read(c doer) redis.Cmder {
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
		func() redis.Cmder { return c.SInter(bg, dealtKeys[4], dealtKeys[4]) },
		func() redis.Cmder { return c.ZScore(bg, d.key(5), d.word()) },
		func() redis.Cmder { return c.ZMScore(bg, d.key(5), "a", "b") },
		func() redis.Cmder { return c.ZRank(bg, d.key(5), d.word()) },
		func() redis.Cmder { return c.ZRangeByScoreWithScores(bg, d.key(5), &all) },
		func() redis.Cmder { return c.Do(bg, "zrange", d.key(5), 0, -1, "withscores") },
	}
	return reads[d.IntN(len(reads))]()
}

func (d dealer) write(c doer) redis.Cmder {
	writes := []func() redis.Cmder{
		func() redis.Cmder { return c.Set(bg, dealtKeys[[]int{0, 7, 8}[d.IntN(3)]], d.word(), 0) },
		func() redis.Cmder { return c.MSet(bg, dealtKeys[0], d.word(), dealtKeys[1], d.IntN(9)) },
		func() redis.Cmder { return c.Incr(bg, dealtKeys[1]) },
		func() redis.Cmder { return c.HSet(bg, dealtKeys[2], d.word(), d.word()) },
		func() redis.Cmder { return c.Do(bg, "HDEL", []byte(d.key(2)), d.word()) },
		func() redis.Cmder { return c.RPush(bg, dealtKeys[3], d.word()) },
		func() redis.Cmder { return c.LPop(bg, d.key(3)) },
		func() redis.Cmder { return c.SAdd(bg, dealtKeys[4], d.word()) },
		func() redis.Cmder { return c.ZIncrBy(bg, dealtKeys[5], 0.5, d.word()) },
		func() redis.Cmder { return c.Del(bg, d.key(6)) },
		func() redis.Cmder { return c.Copy(bg, dealtKeys[d.IntN(6)], dealtKeys[6], 0, true) },
		func() redis.Cmder {
			return c.Eval(bg, "return redis.call('append', KEYS[1], 'x')", []string{dealtKeys[0]})
		},
	}
	return writes[d.IntN(len(writes))]()
}

func (d dealer) command(c doer) redis.Cmder {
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

func (d dealer) play(rdb redis.UniversalClient, moves int) (seen []observed) {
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
				seen[i] = dealer{rand.New(rand.NewPCG(uint64(seed), 7))}.play(rdb, 2500)
			}
			for i := range seen[0] {
				require.Equal(t, seen[0][i], seen[1][i], "step %d after %v", i, seen[0][max(i-5, 0):i])
			}
		}
		assert.Greater(t, r.metric("requests_total", "local"), 100.0)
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
