package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

func TestRestoreTakesEveryPatternAndSaysWhichMatchNothing(t *testing.T) {
	s := newSession(t)
	names := []string{"cache[eu]:catalog", hostile, "a", "b"}
	for _, name := range names {
		require.NoError(t, s.rdb.Set(s.ctx, name, "value", 0).Err())
	}
	s.expect(0, "unlink --min-size 1 --yes --backup backup", names...)

	assert.Contains(t, s.expect(cli.ExitFailed, "restore backup --pattern nope*").err, `--pattern "nope*" matches no key in the backup`)
	assert.Contains(t, s.expect(cli.ExitFailed, "restore backup -n 3").err, "no key of database 3")
	assert.Contains(t, s.expect(cli.ExitUsage, "restore backup --pattern=").err, "is empty")
	assert.Empty(t, s.rdb.Keys(s.ctx, "*").Val())

	s.expect(0, "restore backup --pattern cache[eu]:catalog --pattern", keyname.Text(hostile))
	assert.Contains(t, s.expect(cli.ExitIncomplete, "restore backup --pattern typo --pattern a").err, `"typo" matches no key`)
	assert.ElementsMatch(t, names[:3], s.rdb.Keys(s.ctx, "*").Val())
}
