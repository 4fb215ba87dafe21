package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/fleet"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/rules"
)

func newRules(flags *fleetFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rules", Short: "Publish rules for the processes of a fleet", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return errors.New("give a command: set, show or clear") },
	}
	cmd.AddCommand(newRulesSet(flags), newRulesShow(flags), newRulesClear(flags))
	return cmd
}

func newRulesClear(flags *fleetFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use: "clear --fleet NAME", Short: "Withdraw the published rules and pins", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := flags.resolve(cmd)
			if err != nil {
				return err
			}
			return publish(cmd, address, func(b *fleetdata.Bulletin, _ time.Duration) { b.Rules, b.Pins = nil, nil },
				"Cleared the rules and pins of the fleet "+address.Name+".")
		},
	}
	acceptYes(cmd.Flags())
	return cmd
}

func newRulesShow(flags *fleetFlags) *cobra.Command {
	return &cobra.Command{
		Use: "show --fleet NAME", Short: "Show the published rules and pins, and who has taken them", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			address, err := flags.resolve(cmd)
			if err != nil {
				return err
			}
			return withFleet(cmd, address, func(f *fleet.Fleet) error {
				processes, _, err := survey(f)
				if err != nil {
					return err
				}
				published, err := f.Read()
				if err == nil {
					writePublished(cmd.OutOrStdout(), published, processes)
				}
				return err
			})
		},
	}
}

func writePublished(w io.Writer, p fleet.Published, processes fleet.Processes) {
	left := func(until time.Duration) string { return (until - clock.Now()).Round(time.Second).String() }
	if p.Unusable != nil {
		fmt.Fprintf(w, "Processes of this release pass over a stored value: %v.\n", p.Unusable)
	}
	if len(p.Rules)+len(p.Pins) == 0 {
		fmt.Fprintf(w, "No rules or pins are published. %s would follow them.\n", processesText(len(processes)))
		return
	}
	fmt.Fprintf(w, "Last changed at %s.\n", time.UnixMicro(p.Serial).UTC().Format(time.RFC3339))
	writeReceipts(w, processes, p.Serial)
	writeRules(w, "Rules, which lapse in "+left(p.RulesUntil), p.Rules)
	if len(p.Pins) > 0 {
		rows := [][]string{{"LAPSES IN", "ID", "KEY"}}
		for _, pin := range p.Pins {
			rows = append(rows, []string{left(pin.Until), keyname.ID(pin.Key), cli.NameText(pin.Key)})
		}
		cli.WriteRows(w, "Pins", rows)
	}
}

// writeRules numbers the rules as errors and the label "published[0]" do.
func writeRules(w io.Writer, title string, all []rules.Settings) {
	rows := make([][]string, len(all))
	for i, rule := range all {
		rows[i] = []string{fmt.Sprintf("[%d]", i), ruleText(rule)}
	}
	if len(rows) > 0 {
		cli.WriteRows(w, title, rows)
	}
}

// ruleText is JSON with an escape for all that a terminal would not just print.
func ruleText(rule rules.Settings) string {
	raw, _ := json.Marshal(rule) // it was read from JSON
	var text strings.Builder
	for _, r := range string(raw) {
		if strconv.IsPrint(r) {
			text.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}
