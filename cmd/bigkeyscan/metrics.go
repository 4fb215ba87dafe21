package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/internal/keyname"
)

// targetOf names the keys that a scan covered. Of two jobs that wrote the same
// series, a collector would drop one.
func targetOf(r *bigkey.Report, masterName string) string {
	target := r.Deployment.Address
	if masterName != "" {
		target += " master=" + keyname.Text(masterName)
	}
	if r.DB != nil {
		target += " db=" + strconv.Itoa(*r.DB)
	}
	if r.Pattern != "" { // it may hold a secret name
		target += fmt.Sprintf(" pattern=%.6x", sha256.Sum256([]byte(strings.Join(append([]string{r.Pattern}, r.MorePatterns...), "\x00"))))
	}
	return target
}

// writeMetrics writes Prometheus text without timestamps, which the textfile
// collector and the Pushgateway both refuse. It names that many keys and patterns.
func writeMetrics(w io.Writer, r *bigkey.Report, target string, named int) error {
	families, err := metricsOf(r, target, named).Gather()
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return err
}

func metricsOf(r *bigkey.Report, target string, named int) *prometheus.Registry {
	registry, common := prometheus.NewRegistry(), prometheus.Labels{"target": strings.ToValidUTF8(target, "?")}
	metric := func(name, help string, labels ...string) (set func(value float64, labelValues ...string)) {
		gauges := promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{Name: "bigkey_" + name, Help: help, ConstLabels: common}, labels)
		return func(value float64, labelValues ...string) {
			for i, text := range labelValues {
				labelValues[i] = strings.ToValidUTF8(text, "?")
			}
			gauges.WithLabelValues(labelValues...).Set(value)
		}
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
	metric("keys", "Big keys that --keep does not accept.")(float64(r.Found))
	metric("keys_bytes", "Their memory.")(total)
	metric("keys_without_ttl", "Those of them that never expire.")(noTTL)
	metric("largest_bytes", "The memory of the largest of them.")(largest)
	metric("largest_elements", "The elements of the longest of them.")(longest)
	metric("accepted_keys", "Big keys that --keep accepts.")(float64(len(r.Keys) - len(found)))
	metric("scan_complete", "1 if the scan saw everything.")(complete)
	metric("scan_timestamp_seconds", "When the scan finished.")(float64(r.Finished.Unix()))
	metric("scan_duration_seconds", "How long the scan took.")(r.Finished.Sub(r.Started).Seconds())
	metric("shard_skew_ratio", "The largest shard's memory over the mean.")(r.Skew)
	keys, bytes := metric("scanned_keys", "Keys that were measured.", "node"), metric("scanned_bytes", "Their memory.", "node")
	for _, s := range r.Shards {
		keys(float64(s.Keys), s.Node)
		bytes(float64(s.Bytes), s.Node)
	}
	bytes = metric("key_bytes", "The memory of one of the largest big keys.", "node", "db", "type", "key")
	for _, k := range found[:min(named, len(found))] {
		bytes(value(k.Bytes), k.Node, strconv.Itoa(k.DB), k.Type, keyname.Text(k.Name))
	}
	bytes = metric("pattern_bytes", "The memory of the keys of a pattern.", "pattern")
	for _, p := range r.Patterns[:min(named, len(r.Patterns))] {
		bytes(float64(p.Bytes), p.Pattern)
	}
	return registry
}

func value(n *int64) float64 { return float64(*cmp.Or(n, new(int64))) }
