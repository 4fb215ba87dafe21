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

func TestGradualEmptiesAnArrayInBatches(t *testing.T) {
	t.Parallel()
	n := start(t)
	if !n.Knows(t, "ardelrange") {
		t.Skip("the server has no arrays")
	}
	do(t, n, "EVAL", "for i = 1, 2500 do redis.call('ARMSET', 'k', i * 1000, i, '18446744073709551000', 1) end return 0", 0)
	assert.Equal(t, "unlinked", ran(t, planned(t, at(n.Addr), UnlinkOptions{Names: []string{"k"}}), RunOptions{Gradual: true})["k"])
	assert.Equal(t, 3, n.calls(t, "ardelrange"))
	assert.EqualValues(t, 0, do(t, n, "DBSIZE"))
}

func TestAVectorSetIsNeverEmptiedByVREM(t *testing.T) {
	t.Parallel()
	n := start(t)
	if !n.Knows(t, "vrem") {
		t.Skip("the server has no vector sets")
	}
	do(t, n, "EVAL", "for i = 1, 2500 do redis.call('VADD', 'k', 'VALUES', 2, i % 61, i % 67, 'e' .. i) end return 0", 0)
	plan := func() *Plan { return planned(t, at(n.Addr), UnlinkOptions{Names: []string{"k"}}) }
	assert.Contains(t, strings.Join(plan().Notes, ""), "UNLINK stalls the server while it frees a vector set")
	assert.Contains(t, ran(t, plan(), RunOptions{Gradual: true})["k"], "left: a vectorset cannot be emptied in batches")
	assert.EqualValues(t, 2500, do(t, n, "VCARD k"))
	assert.Equal(t, "unlinked", ran(t, plan(), RunOptions{})["k"])
	assert.Zero(t, n.calls(t, "vrem"))
	assert.EqualValues(t, 0, do(t, n, "DBSIZE"))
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
