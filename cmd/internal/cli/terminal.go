package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Terminal returns the file descriptor of a stream that is a terminal.
func Terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// await returns what a read from the user gives, or ctx's error after Ctrl-C.
func await(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// readLine reads no further than the line's end, so that the rest is there for the next reader.
func readLine(in io.Reader) (string, error) {
	var line []byte
	for b := make([]byte, 1); len(line) < 64<<10; line = append(line, b[0]) {
		if _, err := io.ReadFull(in, b); err != nil && len(line) == 0 {
			return "", err
		} else if err != nil || b[0] == '\n' {
			break
		}
	}
	return strings.TrimSuffix(string(line), "\r"), nil
}

func askPassword(cmd *cobra.Command) (string, error) {
	read := func() (string, error) { return readLine(cmd.InOrStdin()) }
	if fd, ok := Terminal(cmd.InOrStdin()); ok {
		state, err := term.GetState(fd)
		if err != nil {
			return "", Failed(err)
		}
		defer func() { _ = term.Restore(fd, state) }() // Ctrl-C would leave the echo off
		fmt.Fprint(cmd.ErrOrStderr(), "Password: ")
		defer fmt.Fprintln(cmd.ErrOrStderr())
		read = func() (string, error) {
			password, err := term.ReadPassword(fd)
			return string(password), err
		}
	}
	password, err := await(cmd.Context(), read)
	if err != nil {
		return "", Failed(fmt.Errorf("no password was given: %w", err))
	}
	return password, nil
}

// Confirm returns nil only if the user types yes on a terminal. Otherwise the
// error begins with declined, such as "nothing was removed".
func Confirm(cmd *cobra.Command, question, declined string) error {
	if _, ok := Terminal(cmd.InOrStdin()); !ok {
		return errors.New(declined + ": there is no terminal to ask on; give --yes to go ahead")
	}
	fmt.Fprint(cmd.ErrOrStderr(), question+" Type yes to go ahead: ")
	answer, err := await(cmd.Context(), func() (string, error) { return readLine(cmd.InOrStdin()) })
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return Failed(errors.New(declined))
	}
	return nil
}
