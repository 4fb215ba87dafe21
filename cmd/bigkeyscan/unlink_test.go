package main

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestANameThatFitsTwoKeysRemovesNeither(t *testing.T) {
	s := newSession(t).plant()
	printed, exact := keyname.Text(hostile), base64.StdEncoding.EncodeToString([]byte(hostile))
	require.NoError(t, s.rdb.Copy(s.ctx, hostile, printed, 0, false).Err())
	for _, words := range []string{"unlink --yes blob --", "split --parts 2 --"} {
		assert.Contains(t, s.expect(cli.ExitFailed, words, printed).err, "--base64 "+exact)
	}
	s.expect(cli.ExitUsage, "unlink --yes --base64 cart:1")
	require.EqualValues(t, 5, s.keys())

	s.expect(0, "unlink --yes --base64", exact)
	assert.EqualValues(t, 0, s.rdb.Exists(s.ctx, hostile).Val())
	assert.EqualValues(t, 4, s.keys())
}

func TestPatternsRepeatAndAMissIsShownWithThePlan(t *testing.T) {
	s := newSession(t).plant()
	assert.Contains(t, s.expect(0, "-o report.json --keep blub").err, `--keep "blub" matches no big key`)
	r := s.expect(cli.ExitUsage, "unlink --from report.json --pattern blob --pattern cart:* --keep blub")
	assert.Contains(t, r.stdout, "Plan: remove 2 keys")
	assert.Contains(t, r.stdout, `--keep "blub" matches no key`)
}

func TestADryRunThatCannotReachANodeIsIncomplete(t *testing.T) {
	c := redistest.StartCluster(t, 2, 0, "--cluster-require-full-coverage", "no")
	require.NotEqual(t, c.Owner(t, "a"), c.Owner(t, "b"))
	s := sessionOn(t, c.Owner(t, "a"))
	c.Owner(t, "b").Kill()
	r := s.expect(cli.ExitIncomplete, "unlink --dry-run b")
	assert.Contains(t, r.stdout, "cannot connect")
	assert.NotContains(t, r.stdout, "no key to remove")
}

func TestTheLongestTTLIsShown(t *testing.T) {
	s := newSession(t).plant()
	require.NoError(t, s.rdb.Do(s.ctx, "PEXPIREAT", "blob", "9223372036854775807").Err())
	assert.Regexp(t, ` 292,471,\d{3}y `, s.expect(0, "scan").stdout)
	assert.Regexp(t, `,92233\d{11},`, s.expect(0, "--format csv").stdout)
}

func TestThePlanSaysWhichKeysAreUnderARaisedThreshold(t *testing.T) {
	s := newSession(t).plant()
	planAfter := func(scan string) string {
		s.expect(0, "-o report.json "+scan)
		return s.expect(0, "unlink --from report.json --dry-run").stdout
	}
	assert.Contains(t, planAfter("--min-size 100MB"), "takes 2 keys under --min-size (100,000,000 bytes) that reached --min-elements (5,000)")
	assert.Contains(t, planAfter("--min-elements 9000"), "takes 1 key under --min-elements (9,000) that reached --min-size")
	assert.NotContains(t, planAfter(""), "Note:")
	assert.NotContains(t, s.expect(0, "unlink --dry-run --min-size 10 cart:1").stdout, "Note:")
}
