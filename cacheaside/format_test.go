package cacheaside

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The bytes in these tests are version 1, which every later release must read.

func TestWritesVersion1(t *testing.T) {
	t.Parallel()
	ctx, rdb, loader := t.Context(), standalone(t).plain(t), make(gate)
	c := open(t, rdb, Config[string]{Load: loader.load})
	const hold = `[A-Z2-7]{14}[0-9a-f]{12}\d{13}`
	requireStored := func(pattern string) { t.Helper(); require.Regexp(t, "^"+pattern+"$", rdb.Get(ctx, "a").Val()) }

	result := goGet(ctx, c, "a")
	load := loader.next(t)
	requireStored("hs1L" + hold)
	load <- func() (string, error) { return "", errors.New("boom") }
	receive(t, result)
	if failed := rdb.Get(ctx, "a").Val(); failed != "" { // it lasts a second
		require.Regexp(t, "^hs1F"+hold+"$", failed)
	}
	require.NoError(t, rdb.Set(ctx, "a", "hs1FAAAAAAAAAAAAAA0000000000019999999999999", time.Hour).Err())
	result = goGet(ctx, c, "a")
	load = loader.next(t)
	requireStored("hs1R" + hold)
	load.give("row")
	receive(t, result)
	requireStored(`hs1V0000000000000"row"`)
	require.NoError(t, c.WriteThrough(ctx, "a", func(context.Context) (string, error) {
		requireStored("hs1W" + hold + `hs1V0000000000000"row"`)
		return "new", nil
	}))

	require.ErrorIs(t, errorOf(t, open(t, rdb, Config[string]{Load: new(table).load}), "b"), ErrNotFound)
	require.Equal(t, "hs1N", rdb.Get(ctx, "b").Val())
}

func TestReadsVersion1(t *testing.T) {
	t.Parallel()
	rdb, db := standalone(t).plain(t), &table{}
	c := open(t, rdb, Config[string]{Load: db.load})
	require.NoError(t, rdb.MSet(t.Context(),
		"value", `hs1V0000000000000"one"`,
		"due", `hs1V1700000000000"two"`,
		"held", `hs1LAAAAAAAAAAAAAA0000000000011700000000000hs1V1700000000000"three"`,
		"absent", "hs1N").Err())
	values, err := c.GetMany(t.Context(), []string{"value", "due", "held", "absent"})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"value": "one", "due": "two", "held": "three"}, values)
	require.Zero(t, db.loads.Load())
}

func TestFilterVersion1(t *testing.T) {
	t.Parallel()
	// SHA-256("abc") starts ba7816bf8f01 cfea414140de, which are 769 and 222 modulo
	// 1,024. So its bits are 769, 991 and (991+223)%1024 = 190.
	bitmap := make([]byte, 128)
	bitmap[769/8], bitmap[991/8], bitmap[190/8] = 0x80>>(769%8), 0x80>>(991%8), 0x80>>(190%8)
	const header = "hs1B1000000102403"
	ctx, rdb := t.Context(), standalone(t).plain(t)
	c := open(t, rdb, Config[string]{Load: tableOf("row", "abc", "abd").load, Filter: &Filter{Key: "filter", Count: 10, ErrorRate: 0.125}})
	require.NoError(t, c.BuildFilter(ctx, sequence([]string{"abc"})))
	written := rdb.Get(ctx, "filter").Val()
	require.Equal(t, header, written[:17])
	history := rdb.InfoMap(ctx, "replication").Item("Replication", "master_replid")[:16]
	require.Equal(t, history+string(bitmap), written[32:])

	require.NoError(t, rdb.Set(ctx, "filter", header+strings.Repeat("A", 15)+history+string(bitmap), 0).Err())
	requireGet(t, c, "abc", "row")
	require.ErrorIs(t, errorOf(t, c, "abd"), ErrNotFound)
}
