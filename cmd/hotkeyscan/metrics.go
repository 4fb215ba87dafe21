package main

import (
	"cmp"
	"io"
	"strconv"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/keyname"
)

// writeMetrics names keys only by their ids, unless showKeys is set.
func writeMetrics(w io.Writer, r *heat.Report, showKeys bool) error {
	m := cli.NewMetrics("hotkeyscan_", r.Address)
	complete := 0.0
	if r.Complete {
		complete = 1
	}
	m.Gauge("complete", "1 if the scan saw every node.")(complete)
	m.Gauge("timestamp_seconds", "When the scan started.")(float64(r.Started.Unix()))

	info := m.Gauge("node_info", "1, with the node's role and how its keys were found.", "node", "role", "method")
	rate := m.Gauge("node_requests_per_second", "The commands that a node runs.", "node")
	cpu := m.Gauge("node_cpu_ratio", "How much of a core its main thread takes.", "node")
	for _, n := range r.Nodes {
		role := "primary"
		if n.Replica {
			role = "replica"
		}
		info(1, n.Addr, role, methodsText(n))
		if n.Load != nil {
			rate(n.Load.Rate, n.Addr)
			cpu(n.Load.CPU, n.Addr)
		}
	}
	addKeyMetrics(m, r.Keys, showKeys)

	// An empty label is the same as none.
	rate = m.Gauge("tag_requests_per_second", "The requests for the keys that share a hash tag.", "node", "id", "tag")
	for _, t := range r.Tags {
		rate(t.Rate, t.Node, t.ID, shownIf(showKeys, t.Tag))
	}
	if showKeys {
		rate = m.Gauge("pattern_requests_per_second", "The requests for the keys of a pattern.", "pattern")
		for _, p := range r.Patterns {
			rate(p.Rate, p.Pattern)
		}
	}
	return m.Write(w)
}

func addKeyMetrics(m cli.Metrics, keys []heat.Key, showKeys bool) {
	for _, metric := range []struct {
		name, help string
		value      func(heat.Key) float64
	}{
		{"requests_per_second", "The requests for a hot key.", func(k heat.Key) float64 { return k.Rate }},
		{"writes_per_second", "Those that may change it.", func(k heat.Key) float64 { return cmp.Or(k.Traffic, &heat.Traffic{}).Writes }},
		{"share_ratio", "Its part of the node's requests.", func(k heat.Key) float64 { return k.Share }},
		{"cpu_ratio", "Its part of the node's time in commands.", func(k heat.Key) float64 { return k.CPUShare }},
		{"net_ratio", "Its part of the node's traffic in bytes.", func(k heat.Key) float64 { return k.NetShare }},
		{"lfu", "Its LFU counter.", func(k heat.Key) float64 { return float64(k.Counter) }},
		{"bytes", "Its memory.", func(k heat.Key) float64 { return float64(*cmp.Or(k.Bytes, new(int64))) }},
	} {
		set := m.Gauge("key_"+metric.name, metric.help, "node", "db", "id", "key")
		for _, k := range keys {
			if value := metric.value(k); value > 0 {
				set(value, k.Node, strconv.Itoa(k.DB), k.ID, shownIf(showKeys, keyname.Text(k.Name)))
			}
		}
	}
}

func shownIf(show bool, name string) string {
	if show {
		return name
	}
	return ""
}
