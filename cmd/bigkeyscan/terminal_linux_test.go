package main

import (
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/redistest"
)

// openTerminal returns the user's and the program's ends of a pseudo-terminal.
func openTerminal(t *testing.T) (user, program *os.File) {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	program, err = os.OpenFile("/dev/pts/"+strconv.Itoa(n), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = user.Close(), program.Close() })
	return user, program
}

func TestOnlyYesOnATerminalRemoves(t *testing.T) {
	s := newSession(t).plant()
	user, program := openTerminal(t)
	s.stdin = program
	answer := func(typed string, status int) {
		_, err := io.WriteString(user, typed)
		require.NoError(t, err)
		assert.Contains(t, s.expect(status, "unlink blob").err, "Remove 1 key from "+s.Addr)
	}
	for _, typed := range []string{"\n", "y\n", "no\n", "yes please\n", "\x04"} {
		answer(typed, cli.ExitFailed)
	}
	assert.EqualValues(t, 4, s.keys())
	answer("yes\n", 0)
	assert.EqualValues(t, 3, s.keys())
}

func TestProgressShowsOnATerminal(t *testing.T) {
	s := newSession(t).plant()
	user, program := openTerminal(t)
	require.NoError(t, unix.IoctlSetWinsize(int(user.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	var screen []byte
	// The scan is held up until the bar has been drawn.
	addr := redistest.StartTripwire(t, s.Server, "\r\nSCAN\r\n", 1, func() bool {
		for buf := make([]byte, 1024); !strings.Contains(string(screen), "of 4 keys"); {
			n, err := user.Read(buf)
			if screen = append(screen, buf[:n]...); err != nil {
				return false
			}
		}
		return true
	})
	var stdout strings.Builder
	require.Zero(t, cli.Run(s.ctx, newRoot(), []string{"-u", "redis://" + addr}, s.stdin, &stdout, program))
	assert.Contains(t, stdout.String(), "Found 3 big keys")
	assert.NotContains(t, stdout.String(), "scanning")
}
