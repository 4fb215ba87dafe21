// Package cli is what bigkeyscan and hotkeyscan have in common: the connection
// flags, exit statuses, key names as text, and questions on a terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit statuses.
const (
	ExitFailed     = 1
	ExitUsage      = 2
	ExitIncomplete = 3
	ExitFound      = 4
)

// exitError ends the program with a status; any other error is one of usage.
type exitError struct {
	status int
	error
}

// Exit returns an error that ends the program with that status.
func Exit(status int, err error) error { return exitError{status, err} }

// Failed marks an error as one that is not of usage.
func Failed(err error) error { return Exit(ExitFailed, err) }

// Incomplete returns the error of a job that was done only in part.
func Incomplete(format string, args ...any) error {
	return Exit(ExitIncomplete, fmt.Errorf(format, args...))
}

// Main runs the program and exits. A signal ends the command's context.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	// A terminal that closes sends SIGHUP more than once, so that stays caught. Under nohup it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	// A closed pipe must not kill the program halfway, as between a key and its line in the audit log.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(Run(ctx, root, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// userInfo finds the password of a URL that an error repeats.
var userInfo = regexp.MustCompile(`://.*@`)

// Run runs a root command, prints its error and returns the exit status.
func Run(ctx context.Context, root *cobra.Command, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(withoutValue)
	root.SetArgs(slices.Concat([]string{}, args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %s\n", root.Name(), userInfo.ReplaceAllString(err.Error(), "://...@"))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
	return ExitUsage
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
