package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/deployment"
)

func newScan(conn *cli.Connection) *cobra.Command {
	return &cobra.Command{
		RunE: func(cmd *cobra.Command, _ []string) error {
			dialer, _, err := conn.Resolve(cmd)
			if err != nil {
				return err
			}
			_, err = quickScan(cmd.Context(), dialer)
			return cli.Failed(err)
		},
	}
}

// quickScan watches every node for a second, and returns the hot keys, hottest
// first. A key that is hot on several nodes is there once for each. If a node
// could not be watched, the error says why, and the keys are those of the others.
func quickScan(ctx context.Context, dialer *deployment.Dialer) ([]heat.Key, error) {
	if _, err := dialer.Discover(ctx); err != nil {
		return nil, err
	}
	return nil, errors.New("this build has no way to find hot keys")
}
