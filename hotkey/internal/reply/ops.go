package reply

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// kindOps handles the commands of one Kind.
type kindOps struct {
	cmdType reflect.Type
	context field[context.Context]
	newCmd  func(ctx context.Context, args ...any) redis.Cmder
	value   func(cmd redis.Cmder) any
	takes   func(cmd redis.Cmder, value any) bool // nil stands for always
	setCopy func(cmd redis.Cmder, value any) error
	decode  func(data []byte, into redis.Cmder) error
}

// Strings inside a collection need no copy. StringCmd and StatusCmd do, because
// their Bytes methods hand out the string's own memory.
var kinds = func() [kindCount]kindOps {
	all := [kindCount]kindOps{
		String:      stringOps(),
		generic:     opsOf(redis.NewCmd, cloneTree).taking(valueIs(isPlain)),
		status:      opsOf(redis.NewStatusCmd, strings.Clone),
		integer:     opsOf(redis.NewIntCmd, same[int64]),
		boolean:     opsOf(redis.NewBoolCmd, same[bool]),
		float:       opsOf(redis.NewFloatCmd, same[float64]),
		slice:       opsOf(redis.NewSliceCmd, cloneBranches).taking(valueIs(plainBranches)),
		stringSlice: opsOf(redis.NewStringSliceCmd, slices.Clone[[]string]),
		boolSlice:   opsOf(redis.NewBoolSliceCmd, slices.Clone[[]bool]),
		floatSlice:  opsOf(redis.NewFloatSliceCmd, slices.Clone[[]float64]),
		scoredSlice: opsOf(redis.NewZSliceCmd, slices.Clone[[]redis.Z]),
		stringMap:   opsOf(redis.NewMapStringStringCmd, maps.Clone[map[string]string]),
		stringSet:   opsOf(redis.NewStringStructMapCmd, maps.Clone[map[string]struct{}]),
		rankScore:   opsOf(redis.NewRankWithScoreCmd, same[redis.RankScore]),

		intSlice:           opsOf(redis.NewIntSliceCmd, slices.Clone[[]int64]),
		unsigned:           opsOf(redis.NewUintCmd, same[uint64]),
		unsignedSlice:      opsOf(redis.NewUintSliceCmd, slices.Clone[[]uint64]),
		digest:             opsOf(redis.NewDigestCmd, same[uint64]),
		raw:                opsOf(redis.NewRawCmd, slices.Clone[[]byte]).taking(isRawValue),
		stringSlices:       opsOf(redis.NewStringSliceSliceCmd, each(slices.Clone[[]string])),
		pairs:              opsOf(redis.NewKeyValueSliceCmd, slices.Clone[[]redis.KeyValue]),
		intMap:             opsOf(redis.NewMapStringIntCmd, maps.Clone[map[string]int64]),
		treeMap:            opsOf(redis.NewMapStringInterfaceCmd, cloneFields).taking(valueIs(plainFields)),
		messages:           opsOf(redis.NewXMessageSliceCmd, cloneMessages),
		streams:            opsOf(redis.NewXStreamSliceCmd, each(cloneStream)),
		positions:          opsOf(redis.NewGeoPosCmd, each(clonePointer[redis.GeoPos])),
		arrayEntries:       opsOf(redis.NewAREntrySliceCmd, slices.Clone[[]redis.AREntry]),
		vectorScores:       opsOf(redis.NewVectorScoreSliceCmd, slices.Clone[[]redis.VectorScore]),
		vectorLinks:        opsOf(redis.NewVectorScoreSliceSliceCmd, each(slices.Clone[[]redis.VectorScore])),
		vectorAttribs:      opsOf(redis.NewVectorAttribSliceCmd, each(cloneAttrib)),
		vectorScoreAttribs: opsOf(redis.NewVectorScoreAttribSliceCmd, each(cloneScoreAttrib)),
		topKInfo:           opsOf(redis.NewTopKInfoCmd, same[redis.TopKInfo]),
		jsonSlice:          opsOf(redis.NewJSONSliceCmd, cloneBranches).taking(valueIs(plainBranches)),
		intPointers:        opsOf(redis.NewIntPointerSliceCmd, each(clonePointer[int64])),
		jsonText:           opsOf(byType[*redis.JSONCmd](redis.CmdTypeJSON), same[string]).taking(isJSONText),
		sample:             opsOf(byType[*redis.TSTimestampValueCmd](redis.CmdTypeTSTimestampValue), cloneSample),
		samples:            opsOf(byType[*redis.TSTimestampValueSliceCmd](redis.CmdTypeTSTimestampValueSlice), each(cloneSample)),
		sampleRows:         opsOf(byType[*redis.TSNRangePivotRowSliceCmd](redis.CmdTypeTSNRangePivotRowSlice), each(cloneRow)),

		seconds: durationOps(time.Second),
		millis:  durationOps(time.Millisecond),
	}
	for i, query := range []redis.LCSQuery{{}, {Len: true}, {Idx: true}} {
		all[lcs+Kind(i)] = opsOf(byFields(func() *redis.LCSCmd { return redis.NewLCSCmd(context.Background(), &query) }), cloneMatch)
	}
	for with := range geoVariants {
		coord, dist, hash := with&withCoord != 0, with&withDist != 0, with&withHash != 0
		all[geoRadius+with] = opsOf(byFields(func() *redis.GeoLocationCmd {
			return redis.NewGeoLocationCmd(context.Background(), &redis.GeoRadiusQuery{WithCoord: coord, WithDist: dist, WithGeoHash: hash})
		}), slices.Clone[[]redis.GeoLocation])
		all[geoSearch+with] = opsOf(byFields(func() *redis.GeoSearchLocationCmd {
			return redis.NewGeoSearchLocationCmd(context.Background(), &redis.GeoSearchLocationQuery{WithCoord: coord, WithDist: dist, WithHash: hash})
		}), slices.Clone[[]redis.GeoLocation])
	}
	return all
}()

type typedCmd[V any] interface {
	redis.Cmder
	Val() V
	SetVal(V)
}

func opsOf[V any, C typedCmd[V]](newCmd func(context.Context, ...any) C, clone func(V) V) kindOps {
	if newCmd == nil {
		return kindOps{}
	}
	return kindOps{
		cmdType: reflect.TypeFor[C](),
		context: contextField(reflect.TypeFor[C]()),
		newCmd:  func(ctx context.Context, args ...any) redis.Cmder { return newCmd(ctx, args...) },
		value:   func(cmd redis.Cmder) any { return cmd.(C).Val() },
		setCopy: func(cmd redis.Cmder, value any) error {
			v, _ := value.(V) // a generic command's nil is no V
			cmd.(C).SetVal(clone(v))
			return nil
		},
		decode: func(data []byte, into redis.Cmder) error {
			var v V
			err := decoder.Unmarshal(data, &v)
			into.(C).SetVal(v)
			return err
		},
	}
}

func (ops kindOps) taking(takes func(redis.Cmder, any) bool) kindOps {
	ops.takes = takes
	return ops
}

func valueIs[V any](good func(V) bool) func(redis.Cmder, any) bool {
	return func(_ redis.Cmder, value any) bool {
		v, _ := value.(V)
		return good(v)
	}
}

// isRawValue is false for an error, which a RawCmd holds like any other reply, and
// for attributes, which may precede one.
func isRawValue(_ redis.Cmder, value any) bool {
	reply := value.([]byte)
	return len(reply) > 0 && !strings.ContainsRune("-!|", rune(reply[0]))
}

// isJSONText is false if the reply was a list, which SetVal cannot restore.
func isJSONText(cmd redis.Cmder, value any) bool { return *jsonField.of(cmd) == value }

func durationOps(precision time.Duration) kindOps {
	return opsOf(func(ctx context.Context, args ...any) *redis.DurationCmd {
		return redis.NewDurationCmd(ctx, precision, args...)
	}, same[time.Duration])
}

// stringOps serves GetToBuffer too, from the same replies as Get.
func stringOps() kindOps {
	ops := opsOf(redis.NewStringCmd, strings.Clone)
	ops.value = func(cmd redis.Cmder) any {
		if cmd, ok := cmd.(*redis.StringCmd); ok {
			return cmd.Val()
		}
		return string(cmd.(*redis.ZeroCopyStringCmd).Bytes())
	}
	ops.setCopy = func(cmd redis.Cmder, value any) error {
		if cmd, ok := cmd.(*redis.StringCmd); ok {
			cmd.SetVal(strings.Clone(value.(string)))
			return nil
		}
		return fillBuffer(cmd.(*redis.ZeroCopyStringCmd), value.(string))
	}
	return ops
}

func fillBuffer(cmd *redis.ZeroCopyStringCmd, text string) error {
	buffer := *bufferField.of(cmd)
	if len(text) > len(buffer) {
		cmd.SetVal(0)
		return fmt.Errorf("redis: buffer too small: need %d bytes, have %d", len(text), len(buffer)) // as go-redis says it
	}
	cmd.SetVal(copy(buffer, text))
	return nil
}
