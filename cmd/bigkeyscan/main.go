// Bigkeyscan finds the big keys of a Redis deployment and removes them safely.
// The manual is docs/bigkeyscan.md.
package main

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

const (
	exitFailed     = 1
	exitUsage      = 2
	exitIncomplete = 3
	exitFound      = 4
)

// exitError ends the program with a status; any other error is one of usage.
type exitError struct {
	status int
	error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	// A terminal that closes sends SIGHUP more than once, so that stays caught. Under nohup it stays ignored.
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	// A closed pipe must not kill the program between a key and its line in the audit log.
	signal.Ignore(syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// userInfo finds the password of a URL that an error repeats.
var userInfo = regexp.MustCompile(`://.*@`)

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(slices.Concat([]string{}, args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "bigkeyscan:", userInfo.ReplaceAllString(err.Error(), "://...@"))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
	return exitUsage
}

func newRoot() *cobra.Command {
	var conn connection
	root := newScan(&conn)
	root.Use = "bigkeyscan"
	root.Short = "Find the big keys of a Redis deployment, and remove them safely"
	root.Long = root.Short + `.

The address may be a single server, a Sentinel or any node of a cluster.
Without a command, it scans.

Exit status: 0 done, 1 failed, 2 wrong usage, 3 incomplete, and otherwise
4 for big keys found under --fail-on-found.`
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(withoutValue)
	conn.register(root.PersistentFlags())
	// As in redis-cli, -h is the host.
	root.PersistentFlags().Bool("help", false, "show this help")
	root.AddCommand(newScan(&conn), newUnlink(&conn), newRestore(&conn), newSplit(&conn))
	return root
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func failed(err error) error { return exitError{exitFailed, err} }

func incomplete(format string, args ...any) error {
	return exitError{exitIncomplete, fmt.Errorf(format, args...)}
}
