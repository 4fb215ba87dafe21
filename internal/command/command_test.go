package command

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func fields(line string) []any {
	var args []any
	for field := range strings.FieldsSeq(line) {
		args = append(args, strings.Trim(field, `"`))
	}
	return args
}

func keysOf(args []any) []string {
	var names []string
	keys := Lookup(args).Keys(args)
	for i := range keys.Len() {
		names = append(names, Text(args[keys.At(i)]))
	}
	return names
}

// movable holds commands whose keys depend on their other arguments.
var movable = []string{
	"eval s 2 a b x", "EVALSHA s 1 a x", "eval_ro s 1 a x", "evalsha_ro s 1 a", "fcall f 2 a b", "fcall_ro f 1 a x",
	"zunion 2 a b weights 1 2", "zinter 1 a", "zdiff 2 a b withscores", "zintercard 2 a b limit 1", "sintercard 1 a limit 1",
	"zunionstore d 2 a b aggregate min", "zinterstore d 1 a", "zdiffstore d 2 a b",
	"lmpop 2 a b left", "zmpop 1 a min", "blmpop 0 2 a b left", "bzmpop 0 1 a max count 2", "msetex 2 a 1 b 2 ex 5",
	"sort a", "sort a by store get store limit 0 1 store d", "sort a store c STORE d", "sort_ro a get x",
	"georadius a 1 2 3 km store d", "georadiusbymember a store 3 km storedist d",
	"xread count 1 block 0 streams a b 0 0", "xreadgroup group streams c streams a >",
	"migrate h 1 a 0 5", `migrate h 1 "" 0 5 copy keys a b`,
	"stralgo lcs keys a b", "object encoding a", "memory usage a samples 0", "xinfo stream a", "xgroup create a g $",
}

func TestTableAgreesWithTheServer(t *testing.T) {
	server := redistest.Start(t)
	rdb := server.Client(t)
	commands, err := rdb.Command(t.Context()).Result()
	require.NoError(t, err)

	for name, info := range commands {
		spec := Lookup([]any{name})
		if strings.Contains(name, "|") || spec.Is(Unknown) && info.FirstKeyPos == 0 && !slices.Contains(info.Flags, "movablekeys") {
			continue // a subcommand, or rightly left to invalidate by its arguments
		}
		if !assert.False(t, spec.Is(Unknown), name) {
			continue
		}
		if slices.Contains(info.Flags, "write") {
			assert.True(t, specs[spec.Name].Is(Write|Flush), name)
		}
		switch {
		case slices.ContainsFunc(movable, func(line string) bool { return Lookup(fields(line)).Name == spec.Name }):
		case strings.HasSuffix(name, "subscribe") || name == "spublish" || name == "clusterscan": // routed like keys
		default:
			assert.NotContains(t, info.Flags, "movablekeys", name)
			args := append([]any{name}, fields("a b c d e f")...)
			var want []string
			last := (int(info.LastKeyPos) + len(args)) % len(args)
			for i := int(info.FirstKeyPos); i > 0 && i <= last; i += int(info.StepCount) {
				want = append(want, args[i].(string))
			}
			assert.Equal(t, want, keysOf(args), name)
		}
	}
	for _, line := range movable {
		if args := fields(line); commands[Lookup(args).Name] != nil {
			want, err := rdb.CommandGetKeys(t.Context(), args...).Result()
			require.NoError(t, err, line)
			if args[0] == "sort_ro" && len(want) == 0 {
				want = []string{"a"} // Redis 7.0.12 forgets this command's key
			}
			assert.ElementsMatch(t, want, keysOf(args), line)
		}
	}
}

// The server's answer is binding only for commands that it would run.
func FuzzKeysAgreeWithTheServer(f *testing.F) {
	rdb := redistest.Start(f).Client(f)
	for _, line := range movable {
		f.Add(line)
	}
	f.Add("zunionstore d 99999999999999999999 a")
	f.Add("eval s -1")
	f.Fuzz(func(t *testing.T, line string) {
		args := fields(line)
		ours, spec := keysOf(args), Lookup(args)
		if spec.Is(Unknown) || !spec.Is(Write|Repeatable) {
			t.Skip()
		}
		want, err := rdb.CommandGetKeys(t.Context(), args...).Result()
		if err != nil || !slices.ContainsFunc(want, func(key string) bool { return !slices.Contains(ours, key) }) {
			return
		}
		if spec.Name == "migrate" || strings.HasPrefix(spec.Name, "b") || strings.HasPrefix(spec.Name, "x") {
			t.Skip() // running these could dial out or block
		}
		require.NoError(t, rdb.FlushDB(t.Context()).Err())
		require.Error(t, rdb.Do(t.Context(), args...).Err(), "the server finds %q, we find %q", want, ours)
	})
}

type marshaled string

func (m marshaled) MarshalBinary() ([]byte, error) {
	if m == "" {
		return nil, errors.New("empty")
	}
	return []byte("<" + m + ">"), nil
}

func TestAppendGivesTheWireForm(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	type named string
	for _, arg := range []any{
		nil, "s", []byte("b\xff"), -1, int8(2), int16(3), int32(4), int64(5), uint(6), uint8(7), uint64(1 << 63), uintptr(8),
		float32(0.1), 1e21, true, false, time.Unix(1, 5), time.Second, net.IPv4(1, 2, 3, 4), marshaled("m"),
		new("p"), new(9), new(true), new(time.Unix(2, 0)), (*string)(nil), (*float64)(nil), (*time.Time)(nil),
		marshaled(""), named("n"), struct{}{}, []string{"a"},
	} {
		echoed, err := rdb.Do(t.Context(), "echo", arg).Text()
		wire, ok := Append(nil, arg)
		require.Equal(t, err == nil, ok, "%T", arg)
		assert.Equal(t, echoed, string(wire), "%T", arg)
		assert.Equal(t, echoed, Text(arg), "%T", arg)
	}
}

func TestLookupAndKeysDoNotAllocate(t *testing.T) {
	args := redis.NewCmd(t.Context(), []byte("EVALSHA"), "sha", 1, []byte("key")).Args()
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		if Text(args[Lookup(args).Keys(args).At(0)]) != "key" {
			t.Fail()
		}
	}))
}
