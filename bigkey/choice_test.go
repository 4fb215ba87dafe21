package bigkey

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGlobsPastTheLimitsAreRefused(t *testing.T) {
	t.Parallel()
	server, longest := at(start(t).Addr), strings.Repeat("?", 4096)
	long := longest + "?"
	report := scanned(t, server, ScanOptions{Pattern: longest, Keep: []string{longest}})

	_, err := Scan(t.Context(), server, ScanOptions{Pattern: long})
	assert.ErrorContains(t, err, "over 4096 bytes")
	_, err = Scan(t.Context(), server, ScanOptions{Keep: slices.Repeat([]string{"*"}, 10_001)})
	assert.ErrorContains(t, err, "over 10000 patterns")
	_, err = Restore(t.Context(), server, bytes.NewReader(read(t, "testdata/backup-v1")), RestoreOptions{Pattern: long})
	assert.ErrorContains(t, err, "over 4096 bytes")
	report.Keep = []string{long}
	_, err = PlanUnlink(t.Context(), server, UnlinkOptions{Report: report})
	assert.ErrorContains(t, err, "over 4096 bytes")
}
