package main

import (
	"encoding/csv"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

func TestAScanTakesNamesAsTypedOrPrinted(t *testing.T) {
	s := newSession(t)
	require.NoError(t, s.rdb.Set(s.ctx, "other", "x", 0).Err())
	for _, name := range []string{"cache[eu]:catalog", `dir\sub`, "open[", "nul\x00", hostile} {
		require.NoError(t, s.rdb.Set(s.ctx, name, strings.Repeat("x", 2<<20), 0).Err())
		rows, err := csv.NewReader(strings.NewReader(s.expect(0, "--format csv").stdout)).ReadAll()
		require.NoError(t, err)
		for _, text := range []string{name, keyname.Text(name), strconv.Quote(name), rows[1][0]} {
			assert.NotContains(t, s.expect(0, "--fail-on-found --keep", text).stdout, "matches no", text)
			assert.Contains(t, s.expect(cli.ExitFound, "--fail-on-found --pattern", text).stdout, "Scanned 1 key,", text)
		}
		require.NoError(t, s.rdb.Del(s.ctx, name).Err())
	}
}

func TestAScanNamesWhatMatchesNothing(t *testing.T) {
	s := newSession(t).plant()
	table := s.expect(0, "--keep blob --keep blbo --keep user:1").stdout
	assert.Contains(t, table, `--keep "blbo" matches no big key`)
	assert.Contains(t, table, `--keep "user:1" matches no big key`)
	assert.NotContains(t, table, `"blob" matches`)
	assert.Contains(t, s.expect(0, "--format csv --pattern crat:*").err, `--pattern "crat:*" matches no key`)
	assert.NotContains(t, s.expect(0, "--pattern user:*").stdout, "matches no")
	several := s.expect(0, "--pattern cart:* --pattern user:* --pattern crat:*").stdout
	assert.Contains(t, several, "Scanned 2 keys,")
	assert.Contains(t, several, `--pattern "crat:*" matches no key`)
	assert.Equal(t, 1, strings.Count(several, "matches no"))
}
