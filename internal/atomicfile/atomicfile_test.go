package atomicfile

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriteIsWholeOrNothingAndKeepsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o400))
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, Check(link))
	for _, c := range []struct {
		failure error
		want    string
	}{{io.ErrUnexpectedEOF, "old"}, {nil, "new"}} {
		assert.Equal(t, c.failure, Write(link, 0o644, func(w io.Writer) error {
			_, _ = io.WriteString(w, "new")
			return c.failure
		}))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, c.want, string(content))
	}
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o400, info.Mode())
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 2)
}
