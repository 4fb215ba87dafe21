package hotkey

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/localcache"
)

// Collector returns the Hook's metrics, which are read at scrape time. Hooks
// with different Names can share a registry.
func (h *Hook) Collector() prometheus.Collector {
	c := &collector{hook: h, descs: map[string]*prometheus.Desc{}}
	for _, m := range metricTable {
		c.descs[m.name] = prometheus.NewDesc("hotkey_"+m.name, m.help, m.labels, prometheus.Labels{"client": h.cfg.Name})
	}
	return c
}

var keyLabels = []string{"id", "rule", "key", "node"}

var metricTable = []struct {
	name, help string
	labels     []string
}{
	{"hot_keys", "Keys that are hot now.", nil},
	{"promotions_total", "Times that a key turned hot.", nil},
	{"requests_total", "Requests for any key, by where the answer came from. A command counts once for each of its keys.", []string{"source"}},
	{"limited_requests_total", "Requests that a Limit refused.", nil},
	{"absorbable_requests_total", "Reads that would have been absorbed, but for ObserveOnly.", nil},
	{"node_commands_total", "Commands sent to each node of a cluster or ring.", []string{"node"}},
	{"oversized_replies_total", "Replies of at least 1 MiB or 5,000 elements.", nil},
	{"count_only", "1 while the hook serves nothing, with the reason.", []string{"reason"}},
	{"dropped_events_total", "Events and log lines dropped because their receiver fell behind.", nil},

	{"key_requests_per_second", "Requests for one of the hottest keys, absorbed or not.", append([]string{"op"}, keyLabels...)},
	{"key_bytes_per_second", "Bytes moved for one of the hottest keys, absorbed or not.", keyLabels},
	{"key_redis_requests_per_second", "Requests for one of the hottest keys that reach its node.", keyLabels},
	{"key_redis_bytes_per_second", "Bytes for one of the hottest keys that its node moves.", keyLabels},

	{"local_bytes", "Bytes charged to the local cache.", nil},
	{"local_capacity_bytes", "The budget of the local cache.", nil},
	{"local_entries", "Entries in the local cache.", nil},
	{"local_fills_total", "Fetches made to fill or refresh the local cache.", nil},
	{"local_evictions_total", "Entries evicted from the local cache, or refused, for lack of room.", nil},
	{"invalidations_total", "Times that a key's entries were voided.", []string{"cause"}},
	{"tracking_links", "Tracking connections in use, by state.", []string{"state"}},
	{"replica_failures_total", "Commands on suffix replicas that failed.", nil},

	{"fleet_up", "1 if fleet-wide counting works.", nil},
	{"fleet_hot_keys", "Keys that the fleet finds hot.", nil},
	{"fleet_failures_total", "Commands for fleet-wide counting that failed.", nil},
}

type collector struct {
	hook  *Hook
	descs map[string]*prometheus.Desc
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		descs <- desc
	}
}

// scrape is one call of Collect.
type scrape struct {
	*collector
	out chan<- prometheus.Metric
}

func (s scrape) gauge(name string, value float64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(s.descs[name], prometheus.GaugeValue, value, labels...)
}

func (s scrape) counter(name string, value int64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(s.descs[name], prometheus.CounterValue, float64(value), labels...)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s, keys := scrape{c, out}, c.hook.snapshots()
	s.gauge("hot_keys", float64(len(keys)))
	s.traffic()
	s.cache()
	s.fleet(keys)
	s.keys(keys)
}

func (s scrape) traffic() {
	h, stats := s.hook, &s.hook.stats
	for from, label := range sourceLabels {
		s.counter("requests_total", stats.requests[from].Events(), label)
	}
	s.counter("limited_requests_total", stats.requests[refused].Events())
	s.counter("absorbable_requests_total", stats.absorbable.Events())
	s.counter("promotions_total", stats.promotions.Load())
	s.counter("oversized_replies_total", stats.oversized.Load())
	s.counter("dropped_events_total", stats.droppedEvents.Load())
	if why, observeOnly := h.restraints(); why != nil {
		s.gauge("count_only", 1, why.label)
	} else if observeOnly {
		s.gauge("count_only", 1, "observe_only")
	}

	commands := map[string]int64{}
	for _, n := range h.nodeHooks() {
		commands[n.addr] += n.commands.Events()
	}
	for addr, n := range commands {
		s.counter("node_commands_total", n, keyname.Text(addr))
	}
}

func (s scrape) cache() {
	h := s.hook
	var local localcache.Stats
	if cache := h.cache.Load(); cache != nil {
		local = cache.Stats()
	}
	s.gauge("local_bytes", float64(local.Bytes))
	s.gauge("local_capacity_bytes", float64(h.cfg.CacheBytes))
	s.gauge("local_entries", float64(local.Entries))
	s.counter("local_evictions_total", local.Evictions)
	s.counter("local_fills_total", h.stats.fills.Load())
	s.counter("replica_failures_total", h.copies.Failures())
	for why, label := range causeLabels {
		s.counter("invalidations_total", h.stats.invalidations[why].Load(), label)
	}
	links := map[tracking.State]float64{tracking.Connecting: 0, tracking.Up: 0, tracking.Down: 0, tracking.Refused: 0, tracking.Replica: 0}
	for _, state := range h.tracker.States() {
		links[state]++
	}
	for state, n := range links {
		s.gauge("tracking_links", n, string(state))
	}
}

func (s scrape) fleet(keys []snapshot) {
	member := s.hook.fleet
	if member == nil {
		return
	}
	var up, hot float64
	if member.Up() {
		up = 1
	}
	for i := range keys {
		if keys[i].FleetRate > 0 {
			hot++
		}
	}
	s.gauge("fleet_up", up)
	s.gauge("fleet_hot_keys", hot)
	s.counter("fleet_failures_total", member.Failures())
}

func (s scrape) keys(keys []snapshot) {
	keys = foremost(keys, s.hook.cfg.MetricKeys)
	seen := map[string]bool{}
	for i := range keys {
		k := s.hook.identify(&keys[i])
		if seen[k.ID] {
			continue // a repeated series would fail the whole scrape
		}
		seen[k.ID] = true
		labels := []string{k.ID, k.Rule, keys[i].shownName(), keyname.Text(k.Node)}
		s.gauge("key_requests_per_second", k.Reads, append([]string{"read"}, labels...)...)
		s.gauge("key_requests_per_second", k.Writes, append([]string{"write"}, labels...)...)
		s.gauge("key_bytes_per_second", k.Bytes, labels...)
		s.gauge("key_redis_requests_per_second", k.reaching(), labels...)
		s.gauge("key_redis_bytes_per_second", k.Bytes-k.AbsorbedBytes, labels...)
	}
}
