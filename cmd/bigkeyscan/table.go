package main

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

func writeTable(w io.Writer, r *bigkey.Report, top int) {
	fmt.Fprintf(w, "Scanned %s, %s, on %s (%s, %s) in %s.\n", cli.Plural(r.Scanned.Keys, "key"), cli.BytesText(r.Scanned.Bytes),
		r.Deployment.Address, r.Deployment.Kind, cli.Plural(len(r.Shards), "node"), r.Finished.Sub(r.Started).Round(10*time.Millisecond))
	fmt.Fprintf(w, "Found %s, of at least %s or %s.\n", cli.Plural(r.Found, "big key"),
		cli.BytesText(r.Thresholds.MinSize), cli.Plural(r.Thresholds.MinElements, "element"))
	if len(r.Keys) > 0 {
		writeKeys(w, "Biggest keys", r.Keys[:min(top, len(r.Keys))])
	}
	if more := len(r.Keys) - top; more > 0 {
		fmt.Fprintf(w, "  and %s more; see --top, or --format json\n", cli.NumberText(int64(more)))
	}
	if r.Scanned.Keys > 0 {
		writePatterns(w, r, top)
		writeHistogram(w, r)
	}
	if len(r.Shards) > 1 {
		writeShards(w, r)
	}
	cli.WriteList(w, "Advice", r.Advice)
	writeCaveats(w, r)
}

func writeKeys(w io.Writer, title string, keys []bigkey.Key) {
	rows := [][]string{{"SIZE", "TYPE", "ELEMENTS", "TTL", "IDLE", "NODE", "DB", "KEY"}}
	for _, k := range keys {
		name := cli.NameText(k.Name)
		if k.Accepted {
			name += "  (accepted)"
		}
		rows = append(rows, []string{
			sizeText(k), keyname.Text(k.Type), optional(k.Elements, cli.NumberText, "?"), optional(k.TTLSeconds, secondsText, "none"),
			optional(k.IdleSeconds, secondsText, "?"), k.Node, strconv.Itoa(k.DB), name,
		})
	}
	cli.WriteRows(w, title, rows)
}

func shareRow(t, of bigkey.Total, labels ...string) []string {
	return append([]string{cli.BytesText(t.Bytes), percentText(t.Bytes, of.Bytes), barText(t.Bytes, of.Bytes), cli.NumberText(t.Keys)}, labels...)
}

func writePatterns(w io.Writer, r *bigkey.Report, top int) {
	rows := [][]string{{"SIZE", "SHARE", "", "KEYS", "PATTERN"}}
	for _, g := range r.Patterns[:min(top, len(r.Patterns))] {
		rows = append(rows, shareRow(g.Total, r.Scanned, g.Pattern))
	}
	cli.WriteRows(w, "Memory by pattern", rows)
}

func writeHistogram(w io.Writer, r *bigkey.Report) {
	rows := [][]string{{"FROM", "KEYS", "", "SIZE"}}
	for _, b := range r.Histogram {
		if b.Keys > 0 {
			rows = append(rows, []string{cli.BytesText(b.From), cli.NumberText(b.Keys), barText(b.Keys, r.Scanned.Keys), cli.BytesText(b.Bytes)})
		}
	}
	if len(rows) > 1 {
		cli.WriteRows(w, "Keys by size", rows)
	}
}

func writeShards(w io.Writer, r *bigkey.Report) {
	rows := [][]string{{"SIZE", "SHARE", "", "KEYS", "BIG", "NODE"}}
	for _, s := range r.Shards {
		node := s.Node
		if s.Replica {
			node += "  (replica)"
		}
		if !s.Complete {
			node += "  (incomplete)"
		}
		rows = append(rows, shareRow(s.Total, r.Scanned, cli.NumberText(s.BigKeys), node))
	}
	cli.WriteRows(w, fmt.Sprintf("Shards (the largest holds %.2f times the mean)", r.Skew), rows)
}

func writeCaveats(w io.Writer, r *bigkey.Report) {
	cli.WriteList(w, "Notes", r.Notes)
	cli.WriteList(w, "INCOMPLETE: big keys may be missing from the report", r.Reasons)
	if r.ACL != "" {
		fmt.Fprintf(w, "\nWith >PASSWORD added, this makes a separate user for scans; pass it with --user:\n  %s\n", r.ACL)
	}
}
