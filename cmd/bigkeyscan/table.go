package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/internal/keyname"
)

// writeRows aligns rows, of which the first is the heading. A name goes in the
// last column, where neither its length nor its width on screen matters.
func writeRows(w io.Writer, title string, rows [][]string) {
	fmt.Fprintf(w, "\n%s\n", title)
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(aligned, "  "+strings.Join(row, "\t"))
	}
	_ = aligned.Flush()
}

func writeTable(w io.Writer, r *bigkey.Report, top int) {
	fmt.Fprintf(w, "Scanned %s, %s, on %s (%s, %s) in %s.\n", plural(r.Scanned.Keys, "key"), bytesText(r.Scanned.Bytes),
		r.Deployment.Address, r.Deployment.Kind, plural(len(r.Shards), "node"), r.Finished.Sub(r.Started).Round(10*time.Millisecond))
	fmt.Fprintf(w, "Found %s, of at least %s or %s.\n", plural(r.Found, "big key"),
		bytesText(r.Thresholds.MinSize), plural(r.Thresholds.MinElements, "element"))
	if len(r.Keys) > 0 {
		writeKeys(w, "Biggest keys", r.Keys[:min(top, len(r.Keys))])
	}
	if more := len(r.Keys) - top; more > 0 {
		fmt.Fprintf(w, "  and %s more; see --top, or --format json\n", numberText(int64(more)))
	}
	if r.Scanned.Keys > 0 {
		writePatterns(w, r, top)
		writeHistogram(w, r)
	}
	if len(r.Shards) > 1 {
		writeShards(w, r)
	}
	writeList(w, "Advice", r.Advice)
	writeCaveats(w, r)
}

func writeKeys(w io.Writer, title string, keys []bigkey.Key) {
	rows := [][]string{{"SIZE", "TYPE", "ELEMENTS", "TTL", "IDLE", "NODE", "DB", "KEY"}}
	for _, k := range keys {
		name := nameText(k.Name)
		if k.Accepted {
			name += "  (accepted)"
		}
		rows = append(rows, []string{
			sizeText(k), keyname.Text(k.Type), optional(k.Elements, numberText, "?"), optional(k.TTLSeconds, secondsText, "none"),
			optional(k.IdleSeconds, secondsText, "?"), k.Node, strconv.Itoa(k.DB), name,
		})
	}
	writeRows(w, title, rows)
}

func shareRow(t, of bigkey.Total, labels ...string) []string {
	return append([]string{bytesText(t.Bytes), percentText(t.Bytes, of.Bytes), barText(t.Bytes, of.Bytes), numberText(t.Keys)}, labels...)
}

func writePatterns(w io.Writer, r *bigkey.Report, top int) {
	rows := [][]string{{"SIZE", "SHARE", "", "KEYS", "PATTERN"}}
	for _, g := range r.Patterns[:min(top, len(r.Patterns))] {
		rows = append(rows, shareRow(g.Total, r.Scanned, g.Pattern))
	}
	writeRows(w, "Memory by pattern", rows)
}

func writeHistogram(w io.Writer, r *bigkey.Report) {
	rows := [][]string{{"FROM", "KEYS", "", "SIZE"}}
	for _, b := range r.Histogram {
		if b.Keys > 0 {
			rows = append(rows, []string{bytesText(b.From), numberText(b.Keys), barText(b.Keys, r.Scanned.Keys), bytesText(b.Bytes)})
		}
	}
	if len(rows) > 1 {
		writeRows(w, "Keys by size", rows)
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
		rows = append(rows, shareRow(s.Total, r.Scanned, numberText(s.BigKeys), node))
	}
	writeRows(w, fmt.Sprintf("Shards (the largest holds %.2f times the mean)", r.Skew), rows)
}

func writeCaveats(w io.Writer, r *bigkey.Report) {
	writeList(w, "Notes", r.Notes)
	writeList(w, "INCOMPLETE: big keys may be missing from the report", r.Reasons)
	if r.ACL != "" {
		fmt.Fprintf(w, "\nWith >PASSWORD added, this makes a separate user for scans; pass it with --user:\n  %s\n", r.ACL)
	}
}

func writeList(w io.Writer, title string, lines []string) {
	if len(lines) > 0 {
		fmt.Fprintf(w, "\n%s\n  - %s\n", title, strings.Join(lines, "\n  - "))
	}
}
