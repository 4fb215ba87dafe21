package cacheaside

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func loading[V any](t *testing.T, rdb redis.UniversalClient, value V) *Cache[V] {
	return open(t, rdb, Config[V]{Load: func(context.Context, string) (V, error) { return value, nil }})
}

func assertRefused[V any](t *testing.T, rdb redis.UniversalClient, value V, cause string) {
	t.Helper()
	c, key := loading(t, rdb, value), newKey()
	err := errorOf(t, c, key)
	if assert.ErrorIs(t, err, ErrLoadFailed, "%#v", value) {
		assert.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "secret")
	}
	require.NoError(t, c.WriteThrough(t.Context(), key, func(context.Context) (V, error) { return value, nil }))
	assert.Zero(t, rdb.Exists(t.Context(), key).Val())
}

// assertStored wants the bytes that version 1 has always had.
func assertStored[V any](t *testing.T, rdb redis.UniversalClient, value V) {
	t.Helper()
	key := newKey()
	assert.NoError(t, errorOf(t, loading(t, rdb, value), key), "%#v", value)
	data, err := json.Marshal(&value)
	require.NoError(t, err)
	assert.Equal(t, "hs1V0000000000000"+string(data), rdb.Get(t.Context(), key).Val())
}

type (
	buyer  struct{ ID int }
	seller struct{ ID int }
	extras struct {
		Note string `json:",omitempty"`
	}
	Extras extras

	// wrapped has its own JSON, and shuffled one that differs each time.
	wrapped  struct{ text string }
	shuffled map[int]bool
)

func (w wrapped) MarshalJSON() ([]byte, error)     { return json.Marshal(w.text) }
func (w *wrapped) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &w.text) }

func (s shuffled) MarshalJSON() ([]byte, error) { return json.Marshal(slices.Collect(maps.Keys(s))) }

func (s *shuffled) UnmarshalJSON(data []byte) error {
	var members []int
	err := json.Unmarshal(data, &members)
	*s = shuffled{}
	for _, member := range members {
		(*s)[member] = true
	}
	return err
}

// state, and so ticket, can be written but not read back.
type (
	state  int
	ticket struct {
		State state
		Note  string
	}
)

func (state) MarshalText() ([]byte, error) { return []byte("open"), nil }

// party restores what its interfaces held.
type party struct{ Buyer, Number any }

func (p *party) UnmarshalJSON(data []byte) error {
	var typed struct {
		Buyer  *buyer
		Number json.Number
	}
	err := json.Unmarshal(data, &typed)
	*p = party{typed.Buyer, typed.Number}
	return err
}

func TestTheDefaultCodecRefusesWhatItWouldChange(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	const binary = "secret\xff"
	assertRefused(t, rdb, binary, "UTF-8")
	assertRefused(t, rdb, map[string]int{binary: 1}, "UTF-8")
	assertRefused(t, rdb, []*struct{ extras }{{extras{binary}}}, "field Note of cacheaside.extras: a string is not valid UTF-8")
	assertRefused(t, rdb, sql.NullString{String: binary, Valid: true}, "UTF-8")
	assertRefused(t, rdb, wrapped{binary}, "changed")
	assertRefused(t, rdb, map[string]any{"secret": []string{binary}}, "UTF-8")
	for _, content := range []any{
		1<<53 + 1, int64(math.MinInt64 + 1), int64(math.MaxInt64), uint64(math.MaxUint64), new(1<<53 + 1), []int{1<<53 + 1},
		json.Number("9007199254740993"), big.NewInt(1<<53 + 1), buyer{1<<53 + 1}, &buyer{1<<53 + 1}, map[int]int{1: 1<<53 + 1},
	} {
		assertRefused(t, rdb, content, "concrete type")
		assertRefused(t, rdb, struct{ Row map[string]any }{map[string]any{"secret": content}}, "field Row")
	}
	assertRefused(t, rdb, struct {
		buyer
		seller
	}{buyer{1}, seller{2}}, "field ID")
	assertRefused(t, rdb, struct {
		time.Time
		Name string
	}{time.Now(), "secret"}, "field Name")
	assertRefused(t, rdb, struct{ cents int }{1}, "no exported field")
	assertRefused[any](t, rdb, errors.New("secret"), "no exported field")
	for _, content := range []any{extras{binary}, wrapped{binary}, map[int]string{1: binary}, ticket{Note: binary}} {
		assertRefused(t, rdb, content, "UTF-8")
	}
	assertRefused(t, rdb, time.Date(1900, 1, 1, 0, 0, 0, 0, time.FixedZone("Amsterdam", 1172)), "changed")
}

func TestTheDefaultCodecStoresOrdinaryValuesAsEver(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	type row struct {
		sync.Mutex
		*Extras
		buyer
		Big      uint64
		Quoted   int64 `json:",string"`
		Text     string
		Bytes    []byte
		Empty    []int  `json:",omitempty"`
		Password string `json:"-"`
		At       time.Time
		Never    *time.Time
		ByTime   map[time.Time]int
		Addr     netip.Addr
		Sum      *big.Int
		Raw      json.RawMessage
		Null     sql.NullTime
		Own      map[int]wrapped
		cached   int
	}
	assertStored(t, rdb, &row{})
	assertStored(t, rdb, &row{
		Extras: &Extras{}, buyer: buyer{1}, Big: math.MaxUint64, Quoted: math.MinInt64, Text: "<größe>\x00\ufffd\u2028", Bytes: []byte{0xff},
		Empty: []int{}, Password: "x", At: time.Now(), ByTime: map[time.Time]int{time.Now(): 1}, Addr: netip.IPv6Loopback(),
		Sum: new(big.Int).Lsh(big.NewInt(1), 99), Raw: []byte(`{ "a": "<" }`), Null: sql.NullTime{Time: time.Now(), Valid: true},
		Own: map[int]wrapped{1: {"a"}}, cached: 1,
	})
	assertStored(t, rdb, (*row)(nil))
	assertStored(t, rdb, party{&buyer{1}, 1<<53 + 1})
	type Chain struct {
		*Chain
		ID int
	}
	assertStored(t, rdb, Chain{ID: 1})
	assertStored(t, rdb, map[string]any{
		"numbers": []any{1, uint8(2), -1 << 53, 0.1, float32(0.1), json.Number("0.10"), new(3), time.Second},
		"others":  []any{nil, true, "a", []string{"b"}, [1]int{1}, []int(nil), (*int)(nil), (*time.Time)(nil), map[string]int{"c": 1}},
	})
	assertStored(t, rdb, new([]int(nil)))
	for _, column := range []any{
		time.Now(), new(time.Now()), []byte{0xff}, big.NewInt(1), buyer{1}, &buyer{1}, []buyer{{1}}, map[int]int{1: 1}, netip.IPv6Loopback(),
		json.RawMessage(`{"a": [0.1]}`), sql.NullString{String: "a", Valid: true}, wrapped{"a"}, state(1), ticket{1, "a"}, party{&buyer{1}, 1},
	} {
		assertStored(t, rdb, map[string]any{"column": column})
	}
	set := shuffled{}
	for i := range 100 {
		set[i] = true
	}
	requireGet(t, loading(t, rdb, set), newKey(), set)
}

func TestValuesThatTheDefaultCodecOnceChangedStillRead(t *testing.T) {
	t.Parallel()
	rdb := standalone(t).plain(t)
	require.NoError(t, rdb.Set(t.Context(), "a", `hs1V0000000000000["a\ufffd",9007199254740993,{"ID":1}]`, 0).Err())
	requireGet(t, loading[any](t, rdb, nil), "a", any([]any{"a\ufffd", float64(1 << 53), map[string]any{"ID": 1.0}}))
}
