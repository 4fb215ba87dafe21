package main

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/deployment"
)

const clearScreen = "\x1b[H\x1b[2J"

// keepWatching shows one report after another until the user ends it. It
// outlasts a deployment that goes away for a while.
func (s *scanCommand) keepWatching(cmd *cobra.Command, dialer *deployment.Dialer, report *heat.Report) error {
	ctx := cmd.Context()
	for started := report.Started; ctx.Err() == nil; {
		if err := s.show(cmd, report); err != nil {
			return cli.Failed(err)
		}
		// A scan that fails, or reads few LFU counters, ends early.
		if clock.Sleep(ctx, s.opts.Duration/2-time.Since(started)) != nil {
			break
		}
		started = time.Now()
		next, err := scan(ctx, dialer, s.opts)
		if err != nil {
			next = heat.Unreachable(report, err)
		}
		report = next
	}
	return nil
}

// show replaces the screen, if a table goes to a terminal, and otherwise appends.
func (s *scanCommand) show(cmd *cobra.Command, report *heat.Report) error {
	out := cmd.OutOrStdout()
	fd, onScreen := cli.Terminal(out)
	if !onScreen || s.format != "table" {
		return s.write(cmd, out, report)
	}
	var text strings.Builder
	if err := s.write(cmd, &text, report); err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(text.String()))
	if _, height, err := term.GetSize(fd); err == nil && height > 1 {
		lines = lines[:min(len(lines), height-1)]
	}
	// Wrapping is off meanwhile, so that long names cannot push the top off the screen.
	_, err := io.WriteString(out, clearScreen+"\x1b[?7l"+strings.Join(lines, "")+"\x1b[?7h")
	return err
}
