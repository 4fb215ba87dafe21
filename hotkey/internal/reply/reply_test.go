package reply

import (
	"context"
	"errors"
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// values has a value for each kind.
func values() map[Kind]any {
	message := func() []redis.XMessage {
		return []redis.XMessage{{ID: "1-1", Values: map[string]any{"\xff": "v"}}, {ID: "2-1"}}
	}
	all := map[Kind]any{
		String: string([]byte("a\xff")), status: string([]byte("hash")), integer: int64(-1), boolean: true, float: math.Inf(1),
		generic:     []any{int64(1), 1.0, nil, []any{}, map[any]any{"\xff": []any{"x"}}},
		slice:       []any{"", nil, []any{"nested"}},
		stringSlice: []string{"a", ""}, boolSlice: []bool{true}, floatSlice: []float64{0.1},
		scoredSlice: []redis.Z{{Score: 1.5, Member: "m"}}, rankScore: redis.RankScore{Rank: 1, Score: 2},
		stringMap: map[string]string{"\xff": "v"}, stringSet: map[string]struct{}{"m": {}},

		intSlice: []int64{-1}, unsigned: uint64(math.MaxUint64), unsignedSlice: []uint64{math.MaxUint64}, digest: uint64(1 << 63),
		raw: []byte("$1\r\n\xff\r\n"), stringSlices: [][]string{{"a"}, {}}, pairs: []redis.KeyValue{{Key: "k", Value: "v"}},
		intMap: map[string]int64{"a": 1}, treeMap: map[string]any{"a": []any{int64(1)}},
		messages: message(), streams: []redis.XStream{{Stream: "s", Messages: message()}},
		positions: []*redis.GeoPos{nil, {Longitude: 1, Latitude: 2}}, arrayEntries: []redis.AREntry{{Index: 1, Value: "v"}},
		vectorScores: []redis.VectorScore{{Name: "a", Score: 1}}, vectorLinks: [][]redis.VectorScore{{{Name: "a", Score: 1}}},
		vectorAttribs:      []redis.VectorAttrib{{Name: "a", Attribs: new("{}")}, {Name: "b"}},
		vectorScoreAttribs: []redis.VectorScoreAttrib{{Name: "a", Score: 1, Attribs: new("{}")}},
		topKInfo:           redis.TopKInfo{K: 1, Decay: 0.9},
		jsonText:           `{"a":1}`, jsonSlice: []any{[]any{"object"}}, intPointers: []*int64{nil, new(int64(1))},
		sample:  redis.TSTimestampValue{Timestamp: 1, Value: 2, Values: []float64{3}},
		samples: []redis.TSTimestampValue{{Timestamp: 1, Values: []float64{3}}}, sampleRows: []redis.TSNRangePivotRow{{Timestamp: 1, Values: []float64{3}}},
		seconds: time.Second, millis: time.Duration(-2),
	}
	for i := range lcsVariants {
		all[lcs+i] = &redis.LCSMatch{MatchString: "a", Len: 1, Matches: []redis.LCSMatchedPosition{{MatchLen: 1}}}
	}
	for i := range 2 * geoVariants {
		all[geoRadius+i] = []redis.GeoLocation{{Name: "a", Longitude: 1, Latitude: 2, Dist: 3, GeoHash: 4}}
	}
	return all
}

func holding(kind Kind, value any) redis.Cmder {
	cmd := (&Template{kind: kind}).Cmd(context.Background())
	reflect.ValueOf(cmd).MethodByName("SetVal").Call([]reflect.Value{reflect.ValueOf(value)})
	return cmd
}

// wreck zeroes everything that can be reached from v.
func wreck(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		wreck(v.Elem())
	case reflect.Pointer:
		if !v.IsNil() {
			wreck(v.Elem())
			v.Elem().SetZero()
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			wreck(field)
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			wreck(element)
		}
		v.Clear()
	case reflect.Map:
		for _, element := range v.Seq2() {
			wreck(element)
		}
		v.Clear()
	}
}

func TestEveryKindIsCopiedAndEncodedWhole(t *testing.T) {
	for kind := range kindCount {
		require.Equal(t, kinds[kind].newCmd != nil, values()[kind] != nil, kind)
	}
	for kind, value := range values() {
		r, ok := Take(holding(kind, value), nil)
		require.True(t, ok)

		first := (&Template{kind: kind}).Cmd(t.Context())
		require.Equal(t, kind, KindOf(first))
		require.Same(t, t.Context(), QueuedContext(first))
		require.NoError(t, r.Answer(first))
		wreck(reflect.ValueOf(kinds[kind].value(first)))
		if text, ok := first.(interface{ Bytes() ([]byte, error) }); ok {
			b, _ := text.Bytes()
			clear(b)
		}

		data, err := r.Encode()
		require.NoError(t, err)
		decoded, err := (&Template{kind: kind}).Decode(data)
		require.NoError(t, err)
		for _, source := range []Reply{r, decoded} {
			second := (&Template{kind: kind}).Cmd(t.Context())
			require.NoError(t, source.Answer(second))
			assert.Equal(t, values()[kind], kinds[kind].value(second))
		}
	}
}

func TestOnlyValuesAndNilAreTaken(t *testing.T) {
	_, ok := Take((&Template{kind: String}).Cmd(t.Context()), errors.New("WRONGTYPE"))
	assert.False(t, ok)
	_, ok = Take(redis.NewDurationCmd(t.Context(), 1), nil)
	assert.False(t, ok)

	r, ok := Take((&Template{kind: generic}).Cmd(t.Context()), redis.Nil)
	require.True(t, ok)
	data, err := r.Encode()
	require.NoError(t, err)
	r, err = (&Template{kind: generic}).Decode(data)
	require.NoError(t, err)
	assert.Equal(t, redis.Nil, r.Answer((&Template{kind: generic}).Cmd(t.Context())))

	_, err = (&Template{kind: stringMap}).Decode([]byte("\xbb\xff\xff"))
	assert.Error(t, err)
}

func TestWhatCannotBeCopiedIsNotTaken(t *testing.T) {
	for kind, value := range map[Kind]any{
		generic: map[any]any{"a": []any{big.NewInt(1)}}, slice: []any{errors.New("ERR")}, raw: []byte("-LOADING\r\n"),
		jsonSlice: []any{errors.New("ERR")}, treeMap: map[string]any{"a": big.NewInt(1)},
	} {
		_, ok := Take(holding(kind, value), nil)
		assert.False(t, ok, kind)
	}
}

func TestStoredKindsKeepTheirNumbers(t *testing.T) {
	assert.Equal(t, []Kind{1, 14, 35, 40, 64, 67, 75}, []Kind{String, rankScore, jsonText, millis, lcs, geoRadius, geoSearch})
}

func TestABufferAndAStringAnswerEachOther(t *testing.T) {
	own := []byte("value")
	first := redis.NewZeroCopyStringCmd(t.Context(), own)
	first.SetVal(len(own))
	r, ok := Take(first, nil)
	require.True(t, ok)
	clear(own)

	text := redis.NewStringCmd(t.Context())
	require.NoError(t, r.Answer(text))
	assert.Equal(t, "value", text.Val())
	require.NoError(t, r.Answer(first))
	assert.Equal(t, "value", string(first.Bytes()))
	assert.ErrorContains(t, r.Answer(redis.NewZeroCopyStringCmd(t.Context(), own[:4])), "too small")
}

func TestQueuedContextOfOtherTypes(t *testing.T) {
	ctx := t.Context()
	for _, cmd := range []redis.Cmder{
		redis.NewZeroCopyStringCmd(ctx, nil), redis.NewScanCmd(ctx, nil), redis.NewTimeCmd(ctx), redis.NewHImportSetCmd(ctx, "k", "f"),
	} {
		assert.Same(t, ctx, QueuedContext(cmd), "%T", cmd)
	}
	assert.Nil(t, QueuedContext(struct{ redis.Cmder }{redis.NewTimeCmd(ctx)}))
}

func TestAnsweringAllocatesOnlyTheCopy(t *testing.T) {
	for kind, want := range map[Kind]float64{String: 1, integer: 0, stringSlice: 1, jsonText: 0, geoSearch: 1} {
		r, _ := Take(holding(kind, values()[kind]), nil)
		cmd := (&Template{kind: kind}).Cmd(t.Context())
		assert.Equal(t, want, testing.AllocsPerRun(10, func() {
			_, _, _ = r.Answer(cmd), Measure(cmd), QueuedContext(cmd)
		}), kind)
	}
}
