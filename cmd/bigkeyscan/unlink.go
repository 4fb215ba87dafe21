package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

type unlinkCommand struct {
	conn        *connection
	which       bigkey.UnlinkOptions
	how         bigkey.RunOptions
	form        cli.NameForm
	from, audit string
	yes, dryRun bool
}

func newUnlink(conn *connection) *cobra.Command {
	u := &unlinkCommand{conn: conn, which: bigkey.UnlinkOptions{MaxKeys: bigkey.DefaultMaxKeys}}
	cmd := &cobra.Command{
		Use:   "unlink (--from REPORT | KEY...)",
		Short: "Remove big keys, after showing the plan and checking each again",
		Example: `  bigkeyscan unlink -u redis://cache.internal --from report.json --min-idle 7d --backup keys.backup
  bigkeyscan unlink -u redis://cache.internal feed:global`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              u.run,
	}
	f := cmd.Flags()
	f.StringVar(&u.from, "from", "", "the JSON report `file` of a scan; - is standard input")
	patternFlag(f, &u.which.Patterns)
	f.StringArrayVar(&u.which.Keep, "keep", nil, "spare keys that match this `glob` or have this name; may be repeated")
	u.form.Register(f)
	f.Var((*cli.Duration)(&u.which.MinIdle), "min-idle", "spare keys used on any node within this time, or since the scan")
	f.Var(cli.Positive[int]{N: &u.which.MaxKeys}, "max-keys", "remove at most this many keys, largest first")
	thresholdFlags(f, &u.which.Thresholds, ", for key names; given alone, it alone counts")
	f.BoolVar(&u.which.ConsumerGroups, "consumer-groups", false, "also remove streams that have consumer groups")
	f.BoolVar(&u.which.TrustAddress, "trust-address", false, "without INFO, take a report of the same address to be of this server")
	f.StringVar(&u.how.Backup, "backup", "", "save each key in this new `file` before it goes")
	f.BoolVar(&u.how.Gradual, "gradual", false, "empty each key in batches, in place of UNLINK")
	f.StringVar(&u.audit, "audit", "bigkeyscan-audit.jsonl", "append every outcome to this `file`")
	f.BoolVar(&u.yes, "yes", false, "do not ask")
	f.BoolVar(&u.dryRun, "dry-run", false, "only show the plan")
	return cmd
}

func (u *unlinkCommand) run(cmd *cobra.Command, names []string) error {
	if err := u.checkFlags(cmd, names); err != nil {
		return err
	}
	server, db, err := u.conn.resolve(cmd)
	if err != nil {
		return err
	}
	u.which.DB = db
	if u.which.Names, u.which.AsPrinted, err = u.form.Read(names); err != nil {
		return err
	}
	if err := u.readReport(cmd); err != nil {
		return cli.Failed(err)
	}
	plan, err := bigkey.PlanUnlink(cmd.Context(), server, u.which)
	if err != nil {
		return cli.Failed(err)
	}
	if err := u.show(cmd.OutOrStdout(), plan); err != nil {
		return cli.Failed(err)
	}
	if u.dryRun && plan.Unchecked > 0 {
		return cli.Incomplete("%s could not be checked", cli.Plural(plan.Unchecked, "key"))
	} else if u.dryRun {
		return nil
	}
	if len(plan.Keys) > 0 && !u.yes {
		if err := cli.Confirm(cmd, fmt.Sprintf("Remove %s from %s?", cli.Plural(len(plan.Keys), "key"), cmp.Or(server.Addr, server.Socket)), "nothing was removed"); err != nil {
			return err
		}
	}
	return u.execute(cmd, plan)
}

func (u *unlinkCommand) checkFlags(cmd *cobra.Command, names []string) error {
	switch err := cli.RejectEmpty(cmd.Flags(), "from", "pattern", "keep", "backup", "audit"); {
	case err != nil:
		return err
	case (u.from == "") == (len(names) == 0):
		return errors.New("give either --from REPORT or key names")
	case u.from != "" && u.which.Thresholds != bigkey.Thresholds{}:
		return errors.New("a report brings its own thresholds; to take only its larger keys, filter it with jq or use --max-keys")
	case samePath(u.audit, u.how.Backup), samePath(u.audit, u.from):
		return errors.New("--audit must be a file of its own")
	}
	if u.how.Backup != "" {
		if err := checkNew(u.how.Backup); err != nil {
			return cli.Failed(err)
		}
	}
	return nil
}

func (u *unlinkCommand) readReport(cmd *cobra.Command) error {
	if u.from == "" {
		return nil
	}
	file, err := cli.OpenInput(cmd, u.from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if u.which.Report, err = bigkey.ReadReport(file); err != nil {
		return fmt.Errorf("%s: %w", u.from, err)
	}
	return nil
}

func (u *unlinkCommand) show(out io.Writer, plan *bigkey.Plan) error {
	var text strings.Builder
	for _, o := range plan.Spared {
		writeOutcome(&text, o)
	}
	switch {
	case len(plan.Keys) == 0 && plan.Unchecked == 0:
		fmt.Fprintln(&text, "There is no key to remove.")
	case len(plan.Keys) > 0:
		var bytes float64
		rows := [][]string{{"SIZE", "TYPE", "ELEMENTS", "NODE", "DB", "KEY"}}
		for _, k := range plan.Keys {
			bytes += value(k.Bytes)
			rows = append(rows, []string{
				sizeText(k), keyname.Text(k.Type), optional(k.Elements, cli.NumberText, "?"), k.Node, strconv.Itoa(k.DB), cli.NameText(k.Name),
			})
		}
		backup := "WITHOUT a backup"
		if u.how.Backup != "" {
			backup = "with a backup in " + u.how.Backup
		}
		cli.WriteRows(&text, fmt.Sprintf("Plan: remove %s, %s, %s", cli.Plural(len(plan.Keys), "key"), cli.BytesText(int64(bytes)), backup), rows)
		fmt.Fprintln(&text)
	}
	for _, note := range plan.Notes {
		fmt.Fprintf(&text, "Note: %s.\n", note)
	}
	_, err := io.WriteString(out, strings.TrimPrefix(text.String(), "\n"))
	return err
}

func (u *unlinkCommand) execute(cmd *cobra.Command, plan *bigkey.Plan) error {
	if len(plan.Keys)+len(plan.Spared) == 0 {
		return nil
	}
	log, err := os.OpenFile(u.audit, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return cli.Failed(fmt.Errorf("nothing was removed: --audit: %w", err))
	}
	u.how.Audit = log
	u.how.OnOutcome = func(o bigkey.Outcome) { writeOutcome(cmd.OutOrStdout(), o) }
	outcomes, err := plan.Run(cmd.Context(), u.how)
	return conclude(cmd, append(outcomes, plan.Spared...), bigkey.Unlinked, cmp.Or(err, log.Close()))
}
