package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
)

func writeOutcome(w io.Writer, o bigkey.Outcome) {
	fmt.Fprintf(w, "%-8s  %s (db %d)", o.Result, cli.NameText(o.Key.Name), o.Key.DB)
	if o.Reason != "" {
		fmt.Fprint(w, ": ", o.Reason)
	}
	fmt.Fprintln(w)
}

// conclude sums up a run whose aim was the result wanted, and picks the exit status.
func conclude(cmd *cobra.Command, outcomes []bigkey.Outcome, wanted bigkey.Result, err error) error {
	counts := map[bigkey.Result]int{}
	for _, o := range outcomes {
		counts[o.Result]++
	}
	if len(outcomes) > 0 || err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "%s %s", cli.Plural(counts[wanted], "key"), wanted)
		for _, result := range []bigkey.Result{bigkey.Skipped, bigkey.Left, bigkey.Unfinished} {
			if counts[result] > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), ", %d %s", counts[result], result)
			}
		}
		fmt.Fprintln(cmd.OutOrStdout(), ".")
	}
	switch missed := counts[bigkey.Left] + counts[bigkey.Unfinished]; {
	case err != nil && cmd.Context().Err() != nil:
		return cli.Incomplete("interrupted")
	case err != nil && counts[wanted]+counts[bigkey.Unfinished] > 0:
		return cli.Incomplete("%w", err)
	case err != nil:
		return cli.Failed(err)
	case missed > 0:
		return cli.Incomplete("%s could not be %s", cli.Plural(missed, "key"), wanted)
	}
	return nil
}
