package redistest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// StartKvrocks runs Apache Kvrocks, which has the commands of the JSON and Bloom
// modules, until the test ends. It returns the path of its Unix socket.
func StartKvrocks(tb testing.TB) string {
	tb.Helper()
	program := Program(tb, "kvrocks")
	dir, err := os.MkdirTemp("", "kvrocks") //nolint:usetesting // TempDir can be too long for a socket
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })

	// With a socket and no address to bind, it opens no port.
	socket := filepath.Join(dir, "socket")
	cmd := exec.CommandContext(tb.Context(), program, "--dir", dir, "--unixsocket", socket, "--workers", "1", "--resp3-enabled", "yes")
	dieWithParent(cmd)
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() })
	Await(tb, "Kvrocks to listen", func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	return socket
}
