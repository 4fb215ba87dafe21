package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/keyname"
)

func newPin(flags *fleetFlags) *cobra.Command {
	var (
		life   lifetime
		form   cli.NameForm
		remove bool
	)
	cmd := &cobra.Command{
		Use:   "pin KEY... --fleet NAME",
		Short: "Make keys hot in all processes of a fleet, whatever their traffic",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			keys, asPrinted, err := form.Read(args)
			if err != nil {
				return err
			}
			texts := make([]string, len(keys))
			for i := range keys {
				if readings := keyname.Readings(keys[i]); asPrinted && len(readings) > 1 {
					keys[i] = readings[1]
				}
				if texts[i] = cli.NameText(keys[i]); keys[i] == "" || len(keys[i]) > fleetdata.MaxPinBytes {
					return fmt.Errorf("key %d must have from 1 to %d bytes", i+1, fleetdata.MaxPinBytes)
				}
			}
			address, err := flags.resolve(cmd)
			if err != nil {
				return err
			}
			done := fmt.Sprintf("Pinned for %v: ", life.span())
			if remove {
				done = "Not pinned any more: "
			}
			return publish(cmd, address, func(b *fleetdata.Bulletin, now time.Duration) {
				for _, key := range keys {
					if b.Pins = slices.DeleteFunc(b.Pins, func(p fleetdata.Pin) bool { return p.Key == key }); !remove {
						b.Pins = append(b.Pins, fleetdata.Pin{Key: key, Until: now + life.span()})
					}
				}
			}, done+strings.Join(texts, ", "))
		},
	}
	life.register(cmd.Flags())
	form.Register(cmd.Flags())
	acceptYes(cmd.Flags())
	cmd.Flags().BoolVar(&remove, "remove", false, "end the keys' pins")
	cmd.MarkFlagsMutuallyExclusive("for", "remove")
	return cmd
}
