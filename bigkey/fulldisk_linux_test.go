package bigkey

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/bigkey/internal/backup"
)

// withFileLimit runs f while no file may grow past size. That holds for the
// whole process, so the test must not be parallel.
func withFileLimit(t *testing.T, size int, f func()) {
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: usual.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }()
	f()
}

func TestADiskThatFillsUpLosesNoKey(t *testing.T) {
	n, keys := start(t), []string{"a", "b", "c"}
	for _, key := range keys {
		fill(t, n, "string", key, 600)
	}
	before := n.digest(t)
	// A backup states each key's memory, which a first restore changes.
	restored(t, at(n.Addr), backedUp(t, n, keys...), RestoreOptions{})
	whole := backedUp(t, n, keys...)
	restored(t, at(n.Addr), whole, RestoreOptions{})
	const firstLine, endFrame = 20, 9
	size := len(read(t, whole))
	one := (size - firstLine - endFrame) / len(keys)

	for name, c := range map[string]struct {
		limit, unlinked int
		cutShort        bool
	}{
		"in the first key":     {one / 2, 0, false},
		"at a key's last byte": {firstLine + 2*one - 1, 1, false},
		"between keys":         {firstLine + 2*one, 2, true},
		"at the file's end":    {size - 1, 3, true},
	} {
		p, path := planned(t, at(n.Addr), UnlinkOptions{Names: keys}), tempPath(t)
		var outcomes []Outcome
		var err error
		withFileLimit(t, c.limit, func() { outcomes, err = p.Run(t.Context(), RunOptions{Backup: path}) })
		require.ErrorIs(t, err, backup.ErrWrite, name)
		require.Len(t, outcomes, len(keys))
		for i, o := range outcomes {
			assert.Equal(t, i < c.unlinked, o.Result == Unlinked, name)
			assert.Equal(t, o.Result == Left, n.has(t, o.Key.Name), name)
		}
		if c.unlinked == 0 {
			assert.NoFileExists(t, path)
		} else {
			outcomes, err = Restore(t.Context(), at(n.Addr), bytes.NewReader(read(t, path)), RestoreOptions{})
			assert.Len(t, outcomes, c.unlinked, name)
			assert.Equal(t, c.cutShort, err != nil, "%s: %v", name, err)
		}
		require.Equal(t, before, n.digest(t), name)
	}
}
