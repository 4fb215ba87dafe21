package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/atomicfile"
)

var formats = []string{"table", "json", "csv", "prometheus"}

// formatByExtension is the format of an output file when none is named.
var formatByExtension = map[string]string{".json": "json", ".csv": "csv", ".prom": "prometheus"}

type scanCommand struct {
	conn                  *connection
	opts                  bigkey.ScanOptions
	format, output        string
	target                string
	top                   int
	failOnFound, showKeys bool
}

func newScan(conn *connection) *cobra.Command {
	s := &scanCommand{conn: conn, top: 20}
	s.opts.Thresholds = bigkey.Thresholds{MinSize: bigkey.DefaultMinSize, MinElements: bigkey.DefaultMinElements}
	cmd := &cobra.Command{
		Use:   "scan",
		Short: "Report the big keys of every shard and database",
		Example: `  bigkeyscan -u redis://cache.internal:6379
  bigkeyscan -h cache.internal --replicas -o report.json`,
		Args:              cli.NoArgs("the commands are scan, unlink, restore and split, and a URL goes after -u"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return s.run(cmd) },
	}
	f := cmd.Flags()
	thresholdFlags(f, &s.opts.Thresholds, "")
	patternFlag(f, &s.opts.Patterns)
	f.StringArrayVar(&s.opts.Keep, "keep", nil, "accept big keys that match this `glob` or have this name; may be repeated")
	f.BoolVar(&s.opts.Replicas, "replicas", false, "scan replicas in place of primaries")
	f.StringVar(&s.opts.Checkpoint, "resume", "", "keep a checkpoint in this `file`, and go on from it if it exists")
	f.StringVar(&s.format, "format", "", "table, json, csv or prometheus (default: by the extension of -o, or table)")
	f.StringVarP(&s.output, "output", "o", "", "write the report to this `file`, which must be new or an earlier report")
	f.Var(cli.Positive[int]{N: &s.top}, "top", "how many keys and patterns the table and the metrics show")
	f.BoolVar(&s.showKeys, "show-keys", false, "put key names and patterns in Prometheus labels")
	f.StringVar(&s.target, "target", "", "the Prometheus label target (default: the address, and what narrows the scan)")
	f.BoolVar(&s.failOnFound, "fail-on-found", false, "exit with 4 if there is a big key that --keep does not accept")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (s *scanCommand) run(cmd *cobra.Command) error {
	s.format = cmp.Or(s.format, formatByExtension[strings.ToLower(filepath.Ext(s.output))], "table")
	if !slices.Contains(formats, s.format) {
		return fmt.Errorf("--format must be one of %s", strings.Join(formats, ", "))
	}
	// Written as a file, /dev/stdout would replace the log that it is appended to.
	if s.output == "-" || s.output == "/dev/stdout" {
		s.output = ""
	}
	if s.output != "" {
		if samePath(s.output, s.opts.Checkpoint) {
			return errors.New("-o and --resume name the same file")
		}
		if _, err := checkOutput(s.output); err != nil {
			return cli.Failed(err)
		}
	}
	report, err := s.scan(cmd)
	if err != nil {
		if s.format == "prometheus" && cmd.Context().Err() == nil {
			err = errors.Join(err, s.writeFailure(cmd))
		}
		return err
	}
	if err := s.write(cmd, report); err != nil {
		return cli.Failed(err)
	}
	if s.format != "table" || s.output != "" {
		writeCaveats(cmd.ErrOrStderr(), report)
	}
	switch {
	case !report.Complete:
		return cli.Incomplete("the report is incomplete")
	case s.failOnFound && report.Found > 0:
		return cli.Exit(cli.ExitFound, fmt.Errorf("found %s", cli.Plural(report.Found, "big key")))
	}
	return nil
}

func (s *scanCommand) scan(cmd *cobra.Command) (*bigkey.Report, error) {
	// A report of more keys than were meant is what unlink would go by.
	if err := cli.RejectEmpty(cmd.Flags(), "pattern", "keep", "target"); err != nil {
		return nil, err
	}
	server, db, err := s.conn.resolve(cmd)
	if err != nil {
		return nil, err
	}
	bar := startProgress(cmd.ErrOrStderr())
	defer bar.stop()
	s.opts.DB, s.opts.OnProgress = db, bar.update
	s.target = cmp.Or(s.target, targetOf(server, s.opts))
	report, err := bigkey.Scan(cmd.Context(), server, s.opts)
	if err != nil {
		return nil, cli.Failed(err)
	}
	return report, nil
}

// writeFailure makes a scan that gave no report show in the metrics. If the flags
// gave no address, the file's name says which job it is.
func (s *scanCommand) writeFailure(cmd *cobra.Command) error {
	target := cmp.Or(s.target, s.output, "unknown")
	if s.output == "" {
		return writeFailedMetrics(cmd.OutOrStdout(), nil, target)
	}
	exists, err := checkOutput(s.output)
	var earlier []byte
	if exists {
		earlier, err = os.ReadFile(s.output)
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(s.output, s.fileMode(), func(w io.Writer) error { return writeFailedMetrics(w, earlier, target) })
}

func (s *scanCommand) write(cmd *cobra.Command, report *bigkey.Report) error {
	if s.output == "" {
		w := bufio.NewWriter(cmd.OutOrStdout())
		return cmp.Or(s.render(w, report), w.Flush())
	}
	path := s.output
	earlier, err := checkOutput(path) // again, as the scan may have taken hours
	if earlier && s.keepsEarlier(cmd.Context(), report) {
		path += ".partial"
		fmt.Fprintf(cmd.ErrOrStderr(), "%s keeps the earlier report; this one goes to %s.\n", s.output, path)
		_, err = checkOutput(path)
	}
	if err != nil {
		return err
	}
	return atomicfile.Write(path, s.fileMode(), func(w io.Writer) error { return s.render(w, report) })
}

// Key names may be secret; metrics have them only on request, and their collector runs as another user.
func (s *scanCommand) fileMode() fs.FileMode {
	if s.format == "prometheus" {
		return 0o644
	}
	return 0o600
}

// keepsEarlier reports whether an earlier report is worth more than this one. Metrics
// of a scan that saw nothing are not: they raise the alert.
func (s *scanCommand) keepsEarlier(ctx context.Context, r *bigkey.Report) bool {
	return !r.Complete && (ctx.Err() != nil || r.Scanned.Keys == 0 && s.format != "prometheus")
}

// render leaves errors of w, which is buffered, to its Flush.
func (s *scanCommand) render(w io.Writer, report *bigkey.Report) error {
	switch s.format {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(report)
	case "csv":
		return writeCSV(w, report)
	case "prometheus":
		named := 0
		if s.showKeys {
			named = s.top
		}
		return writeMetrics(w, report, s.target, named)
	default:
		writeTable(w, report, s.top)
	}
	return nil
}
