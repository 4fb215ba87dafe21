package status

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/heatsink/heatsink/hotkey/internal/cache"
	"github.com/heatsink/heatsink/hotkey/internal/serve"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/keyname"
)

// Collector returns the metrics.
func (st *Status) Collector() prometheus.Collector {
	c := &collector{Status: st, descs: map[string]*prometheus.Desc{}}
	for _, m := range metricTable {
		c.descs[m.name] = prometheus.NewDesc("hotkey_"+m.name, m.help, m.labels, prometheus.Labels{"client": st.Journal.cfg.Name})
	}
	return c
}

var sourceLabels = map[serve.Source]string{
	serve.FromRedis: "redis", serve.FromBatch: "batched", serve.FromFold: "shared",
	serve.FromMemory: "local", serve.FromCopy: "replica", serve.FromFollower: "follower", serve.FromStale: "stale",
}

var causeLabels = map[cache.Cause]string{
	cache.OwnWrite: "own_write", cache.Tracking: "tracking", cache.Flush: "flush",
	cache.LinkLost: "link_lost", cache.Topology: "topology", cache.Rules: "rules",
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
	{"failed_requests_total", "Requests that got no answer or an error reply. They are in requests_total too.", nil},
	{"absorbable_requests_total", "Requests that would have been absorbed, but for ObserveOnly.", nil},
	{"batchable_requests_total", "Other requests that would have travelled in a batch, but for ObserveOnly.", nil},
	{"batches_total", "Batches sent.", nil},
	{"node_commands_total", "Commands sent to each node of a cluster or ring.", []string{"node"}},
	{"oversized_replies_total", "Replies of at least 1 MiB or 5,000 elements.", nil},
	{"count_only", "1 while the hook serves nothing, with the reason.", []string{"reason"}},
	{"dropped_events_total", "Events and log lines dropped because their receiver fell behind.", nil},

	{"key_requests_per_second", "Requests for one of the hottest keys, absorbed or not.", append([]string{"op"}, keyLabels...)},
	{"key_bytes_per_second", "Bytes moved for one of the hottest keys, absorbed or not.", keyLabels},
	{"key_redis_requests_per_second", "Requests for one of the hottest keys that reach its node.", keyLabels},
	{"key_redis_round_trips_per_second", "The round trips that those take. A request in a batch counts for its part of one.", keyLabels},
	{"key_refused_requests_per_second", "Requests for one of the hottest keys that a Limit refused.", keyLabels},
	{"key_failed_requests_per_second", "Requests for one of the hottest keys that got no answer or an error reply.", keyLabels},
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
	*Status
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
	s, keys := scrape{c, out}, c.snapshots()
	s.gauge("hot_keys", float64(len(keys)))
	s.traffic()
	s.cache()
	s.fleet(keys)
	s.keys(keys)
}

func (s scrape) traffic() {
	stats := &s.Server.Stats
	for from, label := range sourceLabels {
		s.counter("requests_total", stats.Requests[from].Events(), label)
	}
	s.counter("limited_requests_total", stats.Requests[serve.Refused].Events())
	s.counter("failed_requests_total", stats.Failed.Events())
	s.counter("absorbable_requests_total", stats.Absorbable.Events())
	s.counter("batchable_requests_total", stats.Batchable.Events())
	s.counter("batches_total", s.Site.Batches())
	s.counter("promotions_total", s.Journal.promotions.Load())
	s.counter("oversized_replies_total", stats.Oversized.Load())
	s.counter("dropped_events_total", s.Journal.dropped.Load())
	if why, observeOnly := s.Site.Restraints(); why != nil {
		s.gauge("count_only", 1, why.Label)
	} else if observeOnly {
		s.gauge("count_only", 1, "observe_only")
	}
	for addr, n := range s.Site.NodeCommands() {
		s.counter("node_commands_total", n, keyname.Text(addr))
	}
}

func (s scrape) cache() {
	local := s.Cache.Stats()
	s.gauge("local_bytes", float64(local.Bytes))
	s.gauge("local_capacity_bytes", float64(local.Capacity))
	s.gauge("local_entries", float64(local.Entries))
	s.counter("local_evictions_total", local.Evictions)
	s.counter("local_fills_total", local.Fills)
	s.counter("replica_failures_total", s.Origins.CopyFailures())
	for why, label := range causeLabels {
		s.counter("invalidations_total", local.Invalidations[why], label)
	}
	links := map[tracking.State]float64{tracking.Connecting: 0, tracking.Up: 0, tracking.Down: 0, tracking.Refused: 0, tracking.Replica: 0}
	for _, state := range s.Origins.Links() {
		links[state]++
	}
	for state, n := range links {
		s.gauge("tracking_links", n, string(state))
	}
}

func (s scrape) fleet(keys []snapshot) {
	member := s.Fleet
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
	keys = top(keys, s.Journal.cfg.MetricKeys)
	seen := map[string]bool{}
	for i := range keys {
		k := keys[i].identify(s.Site.Topology)
		if seen[k.ID] {
			continue // a repeated series would fail the whole scrape
		}
		seen[k.ID] = true
		for _, part := range keys[i].byNode() {
			s.key(&part, k.ID, k.Rule, keys[i].shownName(), keyname.Text(part.Node))
		}
	}
}

func (s scrape) key(k *Key, labels ...string) {
	s.gauge("key_requests_per_second", k.Reads, append([]string{"read"}, labels...)...)
	s.gauge("key_requests_per_second", k.Writes, append([]string{"write"}, labels...)...)
	s.gauge("key_bytes_per_second", k.Bytes, labels...)
	s.gauge("key_redis_requests_per_second", k.reaching(), labels...)
	s.gauge("key_redis_round_trips_per_second", k.RoundTrips, labels...)
	s.gauge("key_refused_requests_per_second", k.Refused, labels...)
	s.gauge("key_failed_requests_per_second", k.Failed, labels...)
	s.gauge("key_redis_bytes_per_second", max(k.Bytes-k.AbsorbedBytes, 0), labels...)
}
