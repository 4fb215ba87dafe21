package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/fleet"
	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/rules"
)

// The preview has the hottest keys of each rule, and of none.
const previewKeys = 5

func newRulesSet(flags *fleetFlags) *cobra.Command {
	var (
		life lifetime
		yes  bool
	)
	cmd := &cobra.Command{
		Use:   "set FILE --fleet NAME",
		Short: "Publish a rule file in place of the published rules; - is standard input",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			address, err := flags.resolve(cmd)
			if err != nil {
				return err
			}
			all, err := readRuleFile(cmd, args[0])
			if err != nil {
				return cli.Failed(err)
			}
			change := func(b *fleetdata.Bulletin, now time.Duration) { b.Rules, b.RulesUntil = all, now+life.span() }
			if err := preview(cmd, address, all, change); err != nil {
				return cli.Failed(err)
			}
			what := fmt.Sprintf("%s for the fleet %s, for %v", cli.Plural(len(all), "rule"), address.Name, life.span())
			if !yes {
				if err := cli.Confirm(cmd, "Publish "+what+"?", "nothing was published"); err != nil {
					return err
				}
			}
			return publish(cmd, address, change, "Published "+what+".")
		},
	}
	life.register(cmd.Flags())
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func readRuleFile(cmd *cobra.Command, path string) ([]rules.Settings, error) {
	file, err := cli.OpenInput(cmd, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	all, err := rules.Read(file)
	if err = cmp.Or(err, rules.Check(all, true)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return all, nil
}

// preview checks the rules against the fleet, and shows what they would do. Its
// connections do not outlast it, as the user may take long to answer.
func preview(cmd *cobra.Command, a fleet.Address, all []rules.Settings, change fleet.Change) error {
	f, err := fleet.Open(cmd.Context(), a)
	if err != nil {
		return err
	}
	defer f.Close()
	processes, sharded, err := survey(f)
	if err != nil {
		return err
	}
	was, err := f.Read()
	if err != nil {
		return err
	}
	if _, _, err = was.Draft(change, clock.Now()); err != nil {
		return err
	}
	if err := rules.Check(all, sharded); err != nil {
		return err
	}
	w := cmd.OutOrStdout()
	fmt.Fprintf(w, "The fleet %s has %s following its rules.\n", a.Name, processesText(len(processes)))
	writeRules(w, "New rules", all)
	writeRules(w, "They replace", was.Rules)
	rates, notes := hotKeysOf(cmd, f, was.Pins)
	writeMatches(w, all, rates)
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	has := func(setting func(rules.Settings) bool) bool { return slices.ContainsFunc(all, setting) }
	note(has(func(r rules.Settings) bool { return r.MaxStale > 0 }), "Under max_stale, replies may be that old for every hot key that matches, now or later.")
	note(has(func(r rules.Settings) bool { return r.Limit > 0 }), "A limit fails the application's commands, and a refused script may be an unlock.")
	note(has(func(r rules.Settings) bool { return r.ShowKeys }), "show_keys has no effect: each process's own rules decide whether names are shown.")
	note(was.Unusable != nil, "This also replaces a stored value that this release cannot read.")
	note(len(processes) == 0, nobodyFollows)
	cli.WriteList(w, "Notes", notes)
	fmt.Fprintln(w)
	return nil
}

// hotKeysOf returns the requests a second of the keys that the servers or the fleet
// know. The notes say which of those could not be asked.
func hotKeysOf(cmd *cobra.Command, f *fleet.Fleet, pins []fleetdata.Pin) (rates map[string]float64, notes []string) {
	rates = map[string]float64{}
	for _, pin := range pins {
		rates[pin.Key] = 0
	}
	scanned, errs := make([][]heat.Key, len(f.Dialers)), make([]error, len(f.Dialers))
	var scans sync.WaitGroup
	for i, d := range f.Dialers {
		scans.Go(func() { scanned[i], errs[i] = quickScan(cmd.Context(), d) })
	}
	scans.Wait()
	for _, k := range slices.Concat(scanned...) {
		rates[k.Name] += k.Rate
	}
	counted, _ := f.Keys() // Missed has the error
	for _, k := range counted {
		rates[k.Name] = max(rates[k.Name], k.Rate)
	}
	for _, err := range append(errs, f.Missed()) {
		if err != nil {
			notes = append(notes, "Some hot keys may be missing above: "+err.Error())
		}
	}
	return rates, notes
}

func writeMatches(w io.Writer, all []rules.Settings, rates map[string]float64) {
	none, _ := rules.Compile(nil, rules.Defaults{}) // there is nothing to refuse
	set, _ := none.Under(all, rules.Defaults{Sharded: true})
	rows, seen, matched := [][]string{{"REQUESTS/S", "RULE", "ID", "KEY"}}, map[*rules.Rule]int{}, 0
	for _, key := range slices.SortedFunc(maps.Keys(rates), func(a, b string) int {
		return cmp.Or(cmp.Compare(rates[b], rates[a]), cmp.Compare(a, b))
	}) {
		rule := set.Match(key)
		if rule.Published {
			matched++
		}
		if seen[rule]++; seen[rule] <= previewKeys {
			rows = append(rows, []string{cli.NumberText(int64(rates[key])), cmp.Or(rule.Label, "none"), keyname.ID(key), cli.NameText(key)})
		}
	}
	if len(rates) == 0 {
		fmt.Fprintln(w, "\nNo key is busy now.")
		return
	}
	cli.WriteRows(w, fmt.Sprintf("Busy keys, the hottest for each rule (%d of %d match one)", matched, len(rates)), rows)
}
