package main

import (
	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
)

func newRestore(conn *connection) *cobra.Command {
	var opts bigkey.RestoreOptions
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring back the keys that unlink --backup saved; it overwrites nothing",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cli.RejectEmpty(cmd.Flags(), "pattern"); err != nil {
				return err
			}
			server, db, err := conn.resolve(cmd)
			if err != nil {
				return err
			}
			file, err := cli.OpenInput(cmd, args[0])
			if err != nil {
				return cli.Failed(err)
			}
			defer func() { _ = file.Close() }()
			opts.DB, opts.OnOutcome = db, func(o bigkey.Outcome) { writeOutcome(cmd.OutOrStdout(), o) }
			outcomes, err := bigkey.Restore(cmd.Context(), server, file, opts)
			return conclude(cmd, outcomes, bigkey.Restored, err)
		},
	}
	f := cmd.Flags()
	patternFlag(f, &opts.Patterns)
	f.BoolVar(&opts.Persist, "persist", false, "drop each key's and field's expiry, even one that has passed")
	f.BoolVar(&opts.AllowEviction, "allow-eviction", false, allowEvictionHelp)
	return cmd
}

const allowEvictionHelp = "write even what does not fit under maxmemory"
