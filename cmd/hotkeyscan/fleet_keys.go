package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/fleet"
	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

const fleetTableKeys = 50

type fleetKey struct {
	name   string
	Key    string  `json:"key"`
	Base64 []byte  `json:"key_base64,omitempty"` // if Key is not the exact name
	ID     string  `json:"id"`
	Node   string  `json:"node"`
	Method string  `json:"method"`
	Rate   float64 `json:"requests_per_second"`
	Hot    bool    `json:"fleet_hot"`
}

func listFleetKeys(cmd *cobra.Command, flags *fleetFlags) (err error) {
	format := "table"
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name == "format" {
			format = flag.Value.String()
		} else if flag.Changed {
			err = fmt.Errorf("--%s is for a scan of the servers, and does not go with --fleet", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	if format != "table" && format != "json" {
		return errors.New("with --fleet, --format must be table or json")
	}
	address, err := flags.resolve(cmd)
	if err != nil {
		return err
	}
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
			keys[i] = fleetKey{k.Name, keyname.Text(k.Name), nil, keyname.ID(k.Name), f.NodeOf(k.Name), "fleet", k.Rate, k.Hot}
			if keys[i].Key != k.Name {
				keys[i].Base64 = []byte(k.Name)
			}
		}
		if format == "table" {
			writeFleetKeys(cmd.OutOrStdout(), f.Name, keys)
			return nil
		}
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Version int        `json:"version"`
			Fleet   string     `json:"fleet"`
			Keys    []fleetKey `json:"keys"`
		}{heat.Version, f.Name, keys})
	})
}

func writeFleetKeys(w io.Writer, name string, keys []fleetKey) {
	if len(keys) == 0 {
		fmt.Fprintf(w, "The fleet %s has counted no key in the last seconds. Are its name and database right?\n", name)
		return
	}
	rows := [][]string{strings.Fields("REQUESTS/S FLEET-HOT ID NODE KEY")}
	for i, k := range keys {
		if i < fleetTableKeys || k.Hot {
			hot := map[bool]string{true: "yes", false: "no"}[k.Hot]
			rows = append(rows, []string{cli.NumberText(int64(k.Rate)), hot, k.ID, keyname.Text(k.Node), cli.NameText(k.name)})
		}
	}
	cli.WriteRows(w, "Keys of the fleet "+name+", with the requests that its processes answer themselves", rows)
	if more := len(keys) - (len(rows) - 1); more > 0 {
		fmt.Fprintf(w, "  and %s, which --format json lists\n", cli.Plural(more, "cooler key"))
	}
}
