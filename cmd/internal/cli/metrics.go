package cli

import (
	"io"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/common/expfmt"
)

// Metrics gathers the gauges of one report.
type Metrics struct {
	registry       *prometheus.Registry
	prefix, target string
}

// NewMetrics returns Metrics whose names have the prefix, and which all have the label target.
func NewMetrics(prefix, target string) Metrics {
	return Metrics{prometheus.NewRegistry(), prefix, strings.ToValidUTF8(target, "?")}
}

// Gauge adds a metric, and returns the function that sets one of its series.
func (m Metrics) Gauge(name, help string, labels ...string) (set func(value float64, labelValues ...string)) {
	opts := prometheus.GaugeOpts{Name: m.prefix + name, Help: help, ConstLabels: prometheus.Labels{"target": m.target}}
	gauges := promauto.With(m.registry).NewGaugeVec(opts, labels)
	return func(value float64, labelValues ...string) {
		for i, text := range labelValues {
			labelValues[i] = strings.ToValidUTF8(text, "?")
		}
		gauges.WithLabelValues(labelValues...).Set(value)
	}
}

// Write writes Prometheus text without timestamps, which the textfile collector
// and the Pushgateway both refuse.
func (m Metrics) Write(w io.Writer) error {
	families, err := m.registry.Gather()
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return err
}
