package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/internal/keyname"
)

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// gauge writes the samples of one metric, each with the target label.
type gauge struct {
	w            io.Writer
	name, target string
}

func (g gauge) set(value float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(append([]string{"target", g.target}, labels...), 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscaper.Replace(pair[1])+`"`)
	}
	fmt.Fprintf(g.w, "%s{%s} %s\n", g.name, strings.Join(pairs, ","), strconv.FormatFloat(value, 'f', -1, 64))
}

// writeMetrics writes Prometheus text without timestamps, which the textfile
// collector and the Pushgateway both refuse. It names that many keys and patterns.
func writeMetrics(w io.Writer, r *bigkey.Report, named int) {
	metric := func(name, help string) gauge {
		fmt.Fprintf(w, "# HELP bigkey_%s %s\n# TYPE bigkey_%[1]s gauge\n", name, help)
		return gauge{w, "bigkey_" + name, r.Deployment.Address}
	}
	found := slices.DeleteFunc(slices.Clone(r.Keys), func(k bigkey.Key) bool { return k.Accepted })
	var total, largest, longest, noTTL, complete float64
	for _, k := range found {
		total, largest, longest = total+value(k.Bytes), max(largest, value(k.Bytes)), max(longest, value(k.Elements))
		if k.TTLSeconds == nil {
			noTTL++
		}
	}
	if r.Complete {
		complete = 1
	}
	metric("keys", "Big keys that --keep does not accept.").set(float64(r.Found))
	metric("keys_bytes", "Their memory.").set(total)
	metric("keys_without_ttl", "Those of them that never expire.").set(noTTL)
	metric("largest_bytes", "The memory of the largest of them.").set(largest)
	metric("largest_elements", "The elements of the longest of them.").set(longest)
	metric("accepted_keys", "Big keys that --keep accepts.").set(float64(len(r.Keys) - len(found)))
	metric("scan_complete", "1 if the scan saw everything.").set(complete)
	metric("scan_timestamp_seconds", "When the scan finished.").set(float64(r.Finished.Unix()))
	metric("scan_duration_seconds", "How long the scan took.").set(r.Finished.Sub(r.Started).Seconds())
	metric("shard_skew_ratio", "The largest shard's memory over the mean.").set(r.Skew)
	g := metric("scanned_keys", "Keys that were measured.")
	for _, s := range r.Shards {
		g.set(float64(s.Keys), "node", s.Node)
	}
	g = metric("scanned_bytes", "Their memory.")
	for _, s := range r.Shards {
		g.set(float64(s.Bytes), "node", s.Node)
	}
	if named == 0 {
		return
	}
	g = metric("key_bytes", "The memory of one of the largest big keys.")
	for _, k := range found[:min(named, len(found))] {
		g.set(value(k.Bytes), "node", k.Node, "db", strconv.Itoa(k.DB), "type", k.Type, "key", keyname.Text(k.Name))
	}
	g = metric("pattern_bytes", "The memory of the keys of a pattern.")
	for _, p := range r.Patterns[:min(named, len(r.Patterns))] {
		g.set(float64(p.Bytes), "pattern", p.Pattern)
	}
}

func value(n *int64) float64 {
	if n == nil {
		return 0
	}
	return float64(*n)
}
