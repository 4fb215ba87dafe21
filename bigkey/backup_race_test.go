package bigkey

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStreamThatChangesBehindWatchStays(t *testing.T) {
	t.Parallel()
	n := start(t)
	const stays = "left: it changed meanwhile"
	for change, want := range map[string]string{
		"XSETID s 9-9":                                stays,
		"XSETID s 1-5 ENTRIESADDED 70":                stays,
		"XSETID s 1-5 MAXDELETEDID 0-5":               stays,
		"XGROUP SETID s g 1-5 ENTRIESREAD 2":          stays,
		"XCLAIM s g one 0 1-3":                        stays,
		"XCLAIM s g one 0 1-3 IDLE 5000 JUSTID":       stays,
		"XAUTOCLAIM s g two 0 1-5":                    stays,
		"XREADGROUP GROUP g one STREAMS s 1-2":        stays,
		"XCLAIM s g two 0 1-3; XCLAIM s g one 0 1-5":  stays,
		"XACK s g 1-3":                                stays,
		"XCFGSET s IDMP-MAXSIZE 7":                    stays,
		"XIDMPRECORD s producer first 1-1":            stays,
		"XNACK s g FAIL IDS 1 1-3":                    stays,
		"XREADGROUP GROUP g idle STREAMS s 0; XLEN s": "unlinked",
		"XPENDING s g - + 10; XINFO CONSUMERS s g":    "unlinked",
	} {
		t.Run(change, func(t *testing.T) {
			plant := func() {
				doAll(t, n, `FLUSHALL; XADD s 1-1 a 1; XADD s 1-2 a 1; XADD s 1-3 a 1; XADD s 1-4 a 1; XADD s 1-5 a 1; XGROUP CREATE s g 0;
					XGROUP CREATECONSUMER s g idle; XREADGROUP GROUP g one COUNT 3 STREAMS s >; XREADGROUP GROUP g two STREAMS s >`)
			}
			plant()
			first, _, _ := strings.Cut(change, ";")
			var args []any
			for word := range strings.FieldsSeq(first) {
				args = append(args, word)
			}
			if err := n.Do(t.Context(), args...).Err(); err != nil {
				require.Regexp(t, "(?i)unknown|wrong number", err.Error())
				t.Skip("the server has no such command")
			}
			plant()
			p := planned(t, at(n.Addr), UnlinkOptions{Names: []string{"s"}, Thresholds: Thresholds{MinSize: 1}, ConsumerGroups: true})
			assert.Equal(t, want, ran(t, p, RunOptions{Backup: tempPath(t), Audit: beforeRemoval(func() { doAll(t, n, change) })})["s"])
			assert.Equal(t, want == stays, n.has(t, "s"))
		})
	}
}
