package reply

import (
	"context"
	"errors"
	"math"
	"reflect"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func samples() map[Kind]any {
	return map[Kind]any{
		String: string([]byte("a\xff")), status: string([]byte("hash")), integer: int64(-1), boolean: true, float: math.Inf(1),
		generic:     []any{int64(1), 1.0, nil, []any{}, map[any]any{"\xff": []any{"x"}}},
		slice:       []any{"", nil, []any{"nested"}},
		stringSlice: []string{"a", ""}, boolSlice: []bool{true}, floatSlice: []float64{0.1},
		scoredSlice: []redis.Z{{Score: 1.5, Member: "m"}}, rankScore: redis.RankScore{Rank: 1, Score: 2},
		stringMap: map[string]string{"\xff": "v"}, stringSet: map[string]struct{}{"m": {}},
	}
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
	require.Len(t, samples(), len(kinds)-1)
	for kind, value := range samples() {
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
			assert.Equal(t, samples()[kind], kinds[kind].value(second))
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
