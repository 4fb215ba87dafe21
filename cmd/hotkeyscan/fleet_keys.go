package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/fleet"
	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/keyname"
)

const fleetTableKeys = 50

type fleetKey struct {
	name string
	keyname.Encoded
	ID     string  `json:"id"`
	Node   string  `json:"node"`
	Method string  `json:"method"`
	Rate   float64 `json:"requests_per_second"`
	Hot    bool    `json:"fleet_hot"`
}

// listFleetKeys heeds those of the scan's flags that make sense for it.
func listFleetKeys(cmd *cobra.Command, flags *fleetFlags) error {
	f := cmd.Flags()
	format, top := f.Lookup("format").Value.String(), fleetTableKeys
	if format != "table" && format != "json" {
		return errors.New("with --fleet, --format must be table or json")
	}
	if f.Changed("method") {
		return errors.New("--method is for a scan of the servers, and does not go with --fleet")
	}
	if f.Changed("top") {
		top = *f.Lookup("top").Value.(cli.Positive[int]).N
	}
	address, err := flags.resolve(cmd)
	if err != nil {
		return err
	}
	if watch, _ := f.GetBool("watch"); !watch {
		return showFleetKeys(cmd, cmd.OutOrStdout(), address, format, top)
	}
	pause := max(time.Duration(*f.Lookup("duration").Value.(*cli.Duration)), minDuration)
	for ctx := cmd.Context(); ctx.Err() == nil; _ = clock.Sleep(ctx, pause) {
		if _, onScreen := cli.Terminal(cmd.OutOrStdout()); onScreen && format == "table" {
			fmt.Fprint(cmd.OutOrStdout(), clearScreen)
		}
		// It outlasts servers that go away, but not its reader.
		out := bufio.NewWriter(cmd.OutOrStdout())
		err := showFleetKeys(cmd, out, address, format, top)
		if err := out.Flush(); err != nil {
			return cli.Failed(err)
		}
		if err != nil && ctx.Err() == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), err)
		}
	}
	return nil
}

func showFleetKeys(cmd *cobra.Command, out io.Writer, address fleet.Address, format string, top int) error {
	return withFleet(cmd, address, func(f *fleet.Fleet) error {
		if _, _, err := survey(f); err != nil {
			return err
		}
		found, err := f.Keys()
		if err != nil {
			return err
		}
		keys := make([]fleetKey, len(found))
		for i, k := range found {
			keys[i] = fleetKey{k.Name, keyname.Encode(k.Name), keyname.ID(k.Name), f.NodeOf(k.Name), "fleet", k.Rate, k.Hot}
		}
		if format == "table" {
			w := bufio.NewWriter(out)
			writeFleetKeys(w, f.Name, keys, top)
			return w.Flush()
		}
		return json.NewEncoder(out).Encode(struct {
			Version int        `json:"version"`
			Fleet   string     `json:"fleet"`
			Keys    []fleetKey `json:"keys"`
		}{heat.Version, f.Name, keys})
	})
}

func writeFleetKeys(w io.Writer, name string, keys []fleetKey, top int) {
	if len(keys) == 0 {
		fmt.Fprintf(w, "The fleet %s has counted no key in the last seconds. Are its name and database right?\n", name)
		return
	}
	rows := [][]string{strings.Fields("REQUESTS/S FLEET-HOT ID NODE KEY")}
	for i, k := range keys {
		if i < top || k.Hot {
			hot := map[bool]string{true: "yes", false: "no"}[k.Hot]
			rows = append(rows, []string{cli.NumberText(int64(k.Rate)), hot, k.ID, keyname.Text(k.Node), cli.NameText(k.name)})
		}
	}
	cli.WriteRows(w, "Keys of the fleet "+name+", with the requests that its processes answer themselves", rows)
	if more := len(keys) - (len(rows) - 1); more > 0 {
		fmt.Fprintf(w, "  and %s, which --format json lists\n", cli.Plural(more, "cooler key"))
	}
}
