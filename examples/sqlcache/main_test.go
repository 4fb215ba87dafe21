package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestRun(t *testing.T) {
	for _, url := range []string{"", "redis://" + redistest.Start(t).Addr} {
		var out strings.Builder
		require.NoError(t, run(t.Context(), url, &out))
		require.Regexp(t, `^1,000 callers at once on an uncached item +SELECTs: 1
a page of 100 items +SELECTs: 1
1,000 ids that never existed +SELECTs: [12]?\d
write-through, then a read: 499 cents +SELECTs: 0
write-around of a new row, then a read: kettle +SELECTs: 1
$`, out.String())
	}
}
