package redistest

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Browse runs a page of 127.0.0.1 in Chromium and returns the document that its scripts have made.
// The page runs for that long on the browser's clock, which skips all waiting.
func Browse(tb testing.TB, url string, run time.Duration) string {
	tb.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + tb.TempDir(), "--virtual-time-budget=" + strconv.FormatInt(run.Milliseconds(), 10), "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append([]string{"--no-sandbox"}, args...)
	}
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	defer cancel()
	document, err := exec.CommandContext(ctx, Program(tb, "chromium"), args...).Output()
	require.NoError(tb, err)
	return string(document)
}
