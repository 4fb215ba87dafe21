package reply

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Kind is the Go type of a command. The same arguments can come with several,
// as in SMembers and SMembersMap. The numbers are part of the names of suffix
// replicas: never reuse one.
type Kind byte

// The kinds that callers tell apart. None is every type that cannot be copied.
const (
	None Kind = iota
	String
	generic
	status
	integer
	boolean
	float
	slice
	stringSlice
	boolSlice
	floatSlice
	scoredSlice
	stringMap
	stringSet
	rankScore
)

// KindOf returns the kind of cmd.
func KindOf(cmd redis.Cmder) Kind {
	switch cmd.(type) {
	case *redis.StringCmd:
		return String
	case *redis.Cmd:
		return generic
	case *redis.StatusCmd:
		return status
	case *redis.IntCmd:
		return integer
	case *redis.BoolCmd:
		return boolean
	case *redis.FloatCmd:
		return float
	case *redis.SliceCmd:
		return slice
	case *redis.StringSliceCmd:
		return stringSlice
	case *redis.BoolSliceCmd:
		return boolSlice
	case *redis.FloatSliceCmd:
		return floatSlice
	case *redis.ZSliceCmd:
		return scoredSlice
	case *redis.MapStringStringCmd:
		return stringMap
	case *redis.StringStructMapCmd:
		return stringSet
	case *redis.RankWithScoreCmd:
		return rankScore
	}
	return None
}

// Strings inside a collection need no copy. StringCmd and StatusCmd do, because
// their Bytes methods hand out the string's own memory.
var kinds = [...]kindOps{
	String:      opsOf(redis.NewStringCmd, strings.Clone),
	generic:     opsOf(redis.NewCmd, cloneTree),
	status:      opsOf(redis.NewStatusCmd, strings.Clone),
	integer:     opsOf(redis.NewIntCmd, same[int64]),
	boolean:     opsOf(redis.NewBoolCmd, same[bool]),
	float:       opsOf(redis.NewFloatCmd, same[float64]),
	slice:       opsOf(redis.NewSliceCmd, cloneBranches),
	stringSlice: opsOf(redis.NewStringSliceCmd, slices.Clone[[]string]),
	boolSlice:   opsOf(redis.NewBoolSliceCmd, slices.Clone[[]bool]),
	floatSlice:  opsOf(redis.NewFloatSliceCmd, slices.Clone[[]float64]),
	scoredSlice: opsOf(redis.NewZSliceCmd, slices.Clone[[]redis.Z]),
	stringMap:   opsOf(redis.NewMapStringStringCmd, maps.Clone[map[string]string]),
	stringSet:   opsOf(redis.NewStringStructMapCmd, maps.Clone[map[string]struct{}]),
	rankScore:   opsOf(redis.NewRankWithScoreCmd, same[redis.RankScore]),
}

type kindOps struct {
	newCmd  func(ctx context.Context, args ...any) redis.Cmder
	value   func(cmd redis.Cmder) any
	setCopy func(cmd redis.Cmder, value any)
	context contextReader
	decode  func(data []byte, into redis.Cmder) error
}

type typedCmd[V any] interface {
	redis.Cmder
	Val() V
	SetVal(V)
}

func opsOf[V any, C typedCmd[V]](newCmd func(context.Context, ...any) C, clone func(V) V) kindOps {
	return kindOps{
		newCmd:  func(ctx context.Context, args ...any) redis.Cmder { return newCmd(ctx, args...) },
		value:   func(cmd redis.Cmder) any { return cmd.(C).Val() },
		context: newContextReader(reflect.TypeFor[C]()),
		setCopy: func(cmd redis.Cmder, value any) {
			v, _ := value.(V) // a generic command's nil is no V
			cmd.(C).SetVal(clone(v))
		},
		decode: func(data []byte, into redis.Cmder) error {
			var v V
			err := decoder.Unmarshal(data, &v)
			into.(C).SetVal(v)
			return err
		},
	}
}

func same[V any](v V) V { return v }

func cloneTree(tree any) any {
	switch v := tree.(type) {
	case []any:
		return cloneBranches(v)
	case map[any]any:
		clone := maps.Clone(v)
		for key, branch := range v {
			if !isLeaf(branch) {
				clone[key] = cloneTree(branch)
			}
		}
		return clone
	}
	return tree
}

func cloneBranches(branches []any) []any {
	clone := slices.Clone(branches)
	for i, branch := range clone {
		if !isLeaf(branch) {
			clone[i] = cloneTree(branch)
		}
	}
	return clone
}

func isLeaf(v any) bool {
	switch v.(type) {
	case string, nil, int64, float64, bool:
		return true
	}
	return false
}
