//go:build unix

package main

import (
	"os/signal"
	"syscall"
)

// forbidSuspend turns Ctrl-Z off. A replica would buffer MONITOR's output for as
// long as the process stood still.
func forbidSuspend() { signal.Ignore(syscall.SIGTSTP) }
