package bigkey

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestNewerTypesAreEmptiedInBatches(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		add, remove string
		gradual     bool
		batches     int
	}{
		"vector set":         {"'VADD', 'k', 'VALUES', 2, i % 61, i % 67, 'e' .. i", "VREM", false, 2500},
		"gradual vector set": {"'VADD', 'k', 'VALUES', 2, i % 61, i % 67, 'e' .. i", "VREM", true, 2500},
		"gradual array":      {"'ARMSET', 'k', i * 1000, i, '18446744073709551000', 1", "ardelrange", true, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t)
			if !n.Knows(t, c.remove) {
				t.Skip("the server lacks the type")
			}
			do(t, n, "EVAL", "for i = 1, 2500 do redis.call("+c.add+") end return 0", 0)
			assert.Equal(t, "unlinked", ran(t, planned(t, at(n.Addr), UnlinkOptions{Names: []string{"k"}}), RunOptions{Gradual: c.gradual})["k"])
			assert.Equal(t, c.batches, n.calls(t, c.remove))
			assert.EqualValues(t, 0, do(t, n, "DBSIZE"))
		})
	}
}

func TestGradualLeavesATypeThatItCannotEmpty(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "string", "k", 400)
	addr := redistest.StartRewriter(t, func() string { return n.Addr }, strings.NewReplacer("+string", "+ReJSON-RL").Replace)
	p := planned(t, at(addr), UnlinkOptions{Names: []string{"k"}})
	assert.Contains(t, strings.Join(p.Notes, ""), "ReJSON-RL")
	assert.Contains(t, ran(t, p, RunOptions{Gradual: true})["k"], "left: a ReJSON-RL cannot be emptied in batches")
	assert.True(t, n.has(t, "k"))
}

func TestTheTrashIsNamedBeforeTheRenameAndAfterALostAnswer(t *testing.T) {
	t.Parallel()
	n := start(t)
	fill(t, n, "hash", "k", 400)
	var log bytes.Buffer
	addr := redistest.StartTripwire(t, n.Server, "\r\nEVAL\r\n", 1, func() bool { return false })
	result := ran(t, planned(t, at(addr), UnlinkOptions{Names: []string{"k"}}), RunOptions{Gradual: true, Audit: &log})["k"]
	var first auditLine
	require.NoError(t, json.NewDecoder(&log).Decode(&first))
	assert.Equal(t, started, first.Outcome)
	assert.Contains(t, first.Trash, "k:bigkeyscan-trash-")
	assert.Contains(t, result, `unfinished: the server did not say whether it was renamed to "`+first.Trash)
}

// So few links leave islands in the graph as vectors go.
func TestAVectorSetThatFallsApartDoesNotHangTheServer(t *testing.T) {
	t.Parallel()
	n := start(t)
	if !n.Knows(t, "VREM") {
		t.Skip("the server lacks the type")
	}
	for part := range 10 {
		do(t, n, "EVAL", `math.randomseed(ARGV[1])
			for i = 1, 2000 do redis.call('VADD', 'k', 'VALUES', 2, math.random(), math.random(), ARGV[1] .. ':' .. i, 'M', 4, 'EF', 8) end return 0`, 0, part)
	}
	require.Equal(t, "unlinked", ran(t, planned(t, at(n.Addr), UnlinkOptions{Names: []string{"k"}}), RunOptions{})["k"])
	assert.EqualValues(t, 0, do(t, n, "DBSIZE"))
}
