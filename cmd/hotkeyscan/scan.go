package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/deployment"
)

const (
	minDuration = 500 * time.Millisecond
	maxDuration = time.Hour
)

var formats = []string{"table", "json", "prometheus"}

type scanCommand struct {
	conn            *cli.Connection
	opts            heat.Options
	format          string
	methods         []string
	watch, showKeys bool
}

func newScan(conn *cli.Connection) *cobra.Command {
	s := &scanCommand{conn: conn, opts: heat.Options{Duration: 3 * time.Second, Top: 10}}
	cmd := &cobra.Command{
		Example: `  hotkeyscan -u redis://cache.internal:6379
  hotkeyscan -h cache.internal --watch`,
		Args:              cli.NoArgs("a URL goes after -u"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	f := cmd.Flags()
	f.Var((*cli.Duration)(&s.opts.Duration), "duration", "how long to watch")
	f.BoolVar(&s.watch, "watch", false, "scan again and again, until Ctrl-C")
	f.StringVar(&s.format, "format", "table", "table, json or prometheus")
	f.Var(cli.Positive[int]{N: &s.opts.Top}, "top", "how many keys and hash tags to show for each node, and how many patterns")
	f.StringSliceVar(&s.methods, "method", []string{"hotkeys", "monitor", "lfu"}, "the `ways` to find keys that may be used")
	f.BoolVar(&s.showKeys, "show-keys", false, "put key names, hash tags and patterns in Prometheus labels")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (s *scanCommand) checkFlags() error {
	for _, method := range s.methods {
		s.opts.Methods = append(s.opts.Methods, heat.Method(strings.ToLower(strings.TrimSpace(method))))
	}
	switch {
	case len(s.methods) == 0, slices.ContainsFunc(s.opts.Methods, func(m heat.Method) bool { return !slices.Contains(heat.Methods, m) }):
		return errors.New("--method must be one or more of hotkeys, monitor and lfu")
	case !slices.Contains(formats, s.format):
		return fmt.Errorf("--format must be one of %s", strings.Join(formats, ", "))
	case s.opts.Duration < minDuration, s.opts.Duration > maxDuration:
		return errors.New("--duration must be from 500ms to 1h")
	case s.opts.Top > heat.MaxTop:
		return fmt.Errorf("--top must be at most %d", heat.MaxTop)
	case s.watch && s.format == "prometheus":
		return errors.New("--watch goes with a table or JSON; for Prometheus, run one scan for each reading")
	}
	return nil
}

func (s *scanCommand) run(cmd *cobra.Command) error {
	if err := s.checkFlags(); err != nil {
		return err
	}
	dialer, db, err := s.conn.Resolve(cmd)
	if err != nil {
		return err
	}
	s.opts.DB = db
	report, err := scan(cmd.Context(), dialer, s.opts)
	if err != nil {
		return cli.Failed(err)
	}
	if s.watch {
		return s.keepWatching(cmd, dialer, report)
	}
	if err := s.write(cmd, cmd.OutOrStdout(), report); err != nil {
		return cli.Failed(err)
	}
	if !report.Complete {
		return cli.Incomplete("the report is incomplete")
	}
	return nil
}

func (s *scanCommand) write(cmd *cobra.Command, out io.Writer, report *heat.Report) (err error) {
	w := bufio.NewWriter(out)
	caveats := cmd.ErrOrStderr()
	switch s.format {
	case "json":
		encoder := json.NewEncoder(w)
		if !s.watch { // which writes one report a line
			encoder.SetIndent("", "  ")
		}
		err = encoder.Encode(report)
	case "prometheus":
		err = writeMetrics(w, report, s.showKeys)
	default:
		writeTable(w, report)
		caveats = w
	}
	cli.WriteList(caveats, "Notes", report.Notes)
	cli.WriteList(caveats, "INCOMPLETE: hot keys may be missing from the report", report.Reasons)
	return cmp.Or(err, w.Flush())
}

func scan(ctx context.Context, dialer *deployment.Dialer, opts heat.Options) (*heat.Report, error) {
	forbidSuspend()
	return heat.Scan(ctx, dialer, opts)
}

// quickScan watches every node for a second, and returns the hot keys, hottest
// first. A key that is hot on several nodes is there once for each. If a node
// could not be watched, the error says why, and the keys are those of the others.
func quickScan(ctx context.Context, dialer *deployment.Dialer) ([]heat.Key, error) {
	report, err := scan(ctx, dialer, heat.Options{Duration: time.Second, Top: 20, Methods: heat.Methods})
	if err != nil {
		return nil, err
	}
	if !report.Complete {
		err = errors.New(strings.Join(report.Reasons, "; "))
	}
	return report.Keys, err
}
