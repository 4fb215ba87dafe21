package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/fleet"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/check"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
)

// Receipts are awaited for at least the time in which processes obey, since some
// may not have been heard of yet.
const minReceiptWait, maxReceiptWait = time.Second, 4 * time.Second

// lifetime is the flag --for.
type lifetime struct{ cli.Duration }

func (l *lifetime) register(f *pflag.FlagSet) {
	l.Duration = cli.Duration(time.Hour)
	f.Var(l, "for", "how long until it lapses, from 1s to 30d")
}

func (l *lifetime) Set(text string) error {
	if err := l.Duration.Set(text); err != nil {
		return err
	}
	return check.That(l.span() >= time.Second && l.span() <= fleetdata.MaxLife, "it must be from 1s to 30d")
}

func (l *lifetime) span() time.Duration { return time.Duration(l.Duration) }

// acceptYes lets a script give --yes to every command that publishes.
func acceptYes(f *pflag.FlagSet) {
	f.BoolP("yes", "y", false, "ignored: this command does not ask")
	_ = f.MarkHidden("yes")
}

// survey fails if the fleet has shards that the command does not know.
func survey(f *fleet.Fleet) (processes fleet.Processes, sharded bool, err error) {
	if processes, err = f.Processes(); err == nil {
		sharded, err = f.Layout(processes)
	}
	return processes, sharded, err
}

// publish makes the change, says that it is done, and reports who has taken it.
func publish(cmd *cobra.Command, a fleet.Address, change fleet.Change, done string) error {
	var everywhere bool
	err := withFleet(cmd, a, func(f *fleet.Fleet) error {
		if _, _, err := survey(f); err != nil {
			return err
		}
		serial, err := f.Publish(cmd.Context(), change)
		if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), done)
		for start := clock.Now(); ; {
			interrupted := clock.Sleep(cmd.Context(), minReceiptWait/4) != nil
			processes, _, err := survey(f)
			if err != nil {
				return err
			}
			counts, waited := processes.Count(serial), clock.Now()-start
			heard := counts[fleetdata.Taken] + counts[fleetdata.Partly] + counts[fleetdata.Refused]
			if interrupted || waited >= maxReceiptWait || waited >= minReceiptWait && heard == len(processes) {
				writeReceipts(cmd.OutOrStdout(), processes, serial)
				everywhere = counts[fleetdata.Partly]+counts[fleetdata.Refused] == 0
				return nil
			}
		}
	})
	if err == nil && !everywhere {
		return cli.Incomplete("it is published, but not all processes could take all of it")
	}
	return err
}

const nobodyFollows = "No process is known to follow this fleet's rules. Check the name, the database and Fleet.FollowRules."

func writeReceipts(w io.Writer, processes fleet.Processes, serial int64) {
	if len(processes) == 0 {
		fmt.Fprintln(w, nobodyFollows)
		return
	}
	counts := processes.Count(serial)
	taken := counts[fleetdata.Taken] + counts[fleetdata.Partly]
	fmt.Fprintf(w, "Taken by %s of %s.\n", cli.NumberText(int64(taken)), processesText(len(processes)))
	note := func(n int, text string) {
		if n > 0 {
			fmt.Fprintf(w, "  %s %s\n", processesText(n), text)
		}
	}
	note(counts[fleetdata.Partly], "left out a rule or pin that does not fit there; the log there says why.")
	note(counts[fleetdata.Refused], "could not read it; the release there may be older than a setting in it.")
	note(len(processes)-taken-counts[fleetdata.Refused], "gave no answer: stopped just now, or cut off from Redis.")
}
