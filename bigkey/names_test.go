package bigkey

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/keyname"
)

var awkwardNames = []string{"cache[eu]:catalog", `App\Model`, "what?", "a*", "[", " padded ", "=1+1", `say "hi"`, oddName}

func spellings(name string) []string {
	return []string{name, keyname.Text(name), strconv.Quote(name), keyname.Cell(name)}
}

func TestEveryNameWorksToKeepAndAsAPattern(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, name := range awkwardNames {
		fill(t, n, "set", name, 400)
	}
	r := scanned(t, at(n.Addr), ScanOptions{})
	for _, name := range awkwardNames {
		for _, text := range spellings(name) {
			p := planned(t, at(n.Addr), UnlinkOptions{Report: r, Keep: []string{text}})
			assert.Equal(t, all([]string{name}, "skipped: it matches a pattern to keep"), verdicts(p.Spared), text)
			assert.Empty(t, p.Notes)
			assert.Equal(t, []string{name}, names(planned(t, at(n.Addr), UnlinkOptions{Report: r, Pattern: text}).Keys), text)
			found := scanned(t, at(n.Addr), ScanOptions{Pattern: text, Keep: []string{text}})
			require.Equal(t, []string{name}, names(found.Keys), text)
			assert.True(t, found.Keys[0].Accepted, text)
		}
	}
}

func TestKeepTakesPrintedGroupsAndJSONText(t *testing.T) {
	t.Parallel()
	for text, name := range map[string]string{"cache[eu]:*": "cache[eu]:7", `\xff:*`: "\xff:7", `a\u003cb\\x00`: "a<b\x00", "cache[eu]": "cachee"} {
		assert.True(t, keeping(text).match(name), text)
		assert.False(t, keeping(text).match("other"), text)
	}
}

func TestPatternsAddUpAndSayWhatTheyMiss(t *testing.T) {
	t.Parallel()
	n := start(t)
	for _, name := range []string{"a:1", "b:1", "c:1", "x[yz]:1", "xy:1"} {
		fill(t, n, "set", name, 400)
	}
	r := scanned(t, at(n.Addr), ScanOptions{})
	p := planned(t, at(n.Addr), UnlinkOptions{Report: r, Pattern: "a:*", Patterns: []string{"b:*", "d:*"}, Keep: []string{"c:1", "typo"}})
	assert.Equal(t, []string{"a:1", "b:1"}, names(p.Keys))
	assert.Equal(t, []string{`--pattern "d:*" matches no key that was given`, `--keep "typo" matches no key that was given`}, p.Notes)

	for _, twofold := range []string{"x[yz]:1", "x[yz]:*"} {
		_, err := PlanUnlink(t.Context(), at(n.Addr), UnlinkOptions{Report: r, Pattern: twofold})
		assert.ErrorContains(t, err, `could mean "x[yz]:1" or "xy:1"`)
	}
	assert.Equal(t, []string{"x[yz]:1"}, names(planned(t, at(n.Addr), UnlinkOptions{Report: r, Pattern: `x\[yz]:*`}).Keys))
}
