package main

import (
	"bytes"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestAHangupDuringGradualNamesWhatIsLeft(t *testing.T) {
	const argsVariable = "BIGKEYSCAN_TEST_ARGS"
	if args := os.Getenv(argsVariable); args != "" {
		os.Args = strings.Fields("bigkeyscan " + args)
		main()
	}
	// A child would inherit an ignored SIGHUP, as from nohup, but not a caught one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	self, err := os.Executable()
	require.NoError(t, err)
	s := newSession(t)
	require.NoError(t, s.rdb.Eval(s.ctx, "for i = 1, 100000 do redis.call('SADD', 'k', 'm' .. i) end return 0", nil).Err())

	running := make(chan *os.Process, 1)
	addr := redistest.StartTripwire(t, s.Server, "\r\nSREM\r\n", 1, func() bool { return (<-running).Signal(syscall.SIGHUP) == nil })
	var out bytes.Buffer
	child := exec.CommandContext(s.ctx, self, "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout = append(os.Environ(), argsVariable+"=unlink k --yes --gradual --max-load 5 -u redis://"+addr), &out
	require.NoError(t, child.Start())
	running <- child.Process
	require.Error(t, child.Wait())

	assert.Equal(t, cli.ExitIncomplete, child.ProcessState.ExitCode())
	left := s.rdb.Keys(s.ctx, "*").Val()
	require.Len(t, left, 1)
	assert.Contains(t, out.String(), left[0])
	assert.Equal(t, 2, strings.Count(s.file("bigkeyscan-audit.jsonl"), left[0]))
	s.expect(0, "unlink --yes --min-size 1", left[0])
}
