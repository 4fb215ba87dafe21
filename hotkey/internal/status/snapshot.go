// Package status shows the hook to its operators. From one snapshot of the hot
// keys it makes the metrics, the live page and its advice.
package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/serve"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/rules"
	"github.com/heatsink/heatsink/internal/topology"
)

// Key is hotkey.Key, which explains the fields and converts from it.
type Key struct {
	Name, ID, Node, Rule    string
	Since                   time.Time
	Reads, Writes, Bytes    float64
	Absorbed, AbsorbedBytes float64
	Absorbable              float64
	Refused, Failed         float64
	RoundTrips              float64
	Pinned                  bool
	FleetRate               float64
}

func (k *Key) heat() float64 { return detect.Heat(k.Reads+k.Writes, k.Bytes) }

// nodeHeat is the heat that reaches the node.
func (k *Key) nodeHeat() float64 { return detect.Heat(k.reaching(), k.Bytes-k.AbsorbedBytes) }

func (k *Key) reaching() float64 { return max(k.Reads+k.Writes-k.Absorbed-k.Refused, 0) }

// snapshot is a hot key at one time. It holds on to nothing of it.
type snapshot struct {
	Key   // without ID, Node and Since until identify
	rule  *rules.Rule
	since time.Duration
	long  bool
	serve.Conduct
}

func take(k *serve.Key, now time.Duration) snapshot {
	read, rule := k.Read(now), k.Rule()
	rate := func(n float64) float64 { return n / read.Seconds }
	s := snapshot{rule: rule, since: k.Since, long: k.Long, Conduct: k.State.Conduct(), Key: Key{
		Name: k.Name, Rule: rule.Label, Pinned: read.Pinned, FleetRate: read.FleetRate,
		Reads: rate(float64(read.Reads)), Writes: rate(float64(read.Writes)), Bytes: rate(float64(read.Bytes)),
		Absorbed: rate(min(float64(read.Absorbed), read.Requests())), AbsorbedBytes: rate(float64(min(read.AbsorbedBytes, read.Bytes))),
		Absorbable: rate(min(float64(read.Absorbable), read.Requests())),
		Refused:    rate(min(float64(read.Refused), read.Requests())), RoundTrips: rate(float64(read.RoundTrips)),
		Failed: rate(float64(read.Failed)), // they may have begun before the window
	}}
	s.Peak = s.Peak.Max(serve.Peak{Requests: s.Reads + s.Writes, Bytes: s.Bytes, At: now})
	return s
}

// identify adds the fields that are worth working out only for keys that are shown.
func (s *snapshot) identify(t *topology.Topology) Key {
	s.ID, s.Since = detect.ID(s.Name, s.long), clock.Wall(s.since)
	if !s.long || !t.Sharded() {
		s.Node = t.PrimaryAddr(s.Name)
	}
	return s.Key
}

// byNode splits an identified key among the nodes that take its requests. The
// first is its primary, which is left with all that no other takes.
func (s *snapshot) byNode() []Key {
	parts := []Key{s.Key}
	for _, visited := range s.Nodes {
		if visited.Addr == s.Node || s.reaching() == 0 {
			continue
		}
		rest := &parts[0]
		share := min(visited.Share, rest.Reads/s.reaching())
		move := func(from *float64, whole float64) float64 {
			moved := min(share*whole, *from)
			*from -= moved
			return moved
		}
		part := Key{
			Node: visited.Addr, Reads: move(&rest.Reads, s.reaching()), Bytes: move(&rest.Bytes, s.Bytes-s.AbsorbedBytes),
			RoundTrips: move(&rest.RoundTrips, s.RoundTrips), Failed: move(&rest.Failed, s.Failed),
		}
		parts = append(parts, part)
	}
	return parts
}

// shownName is the name for metrics and logs: empty unless the rule allows it.
func (s *snapshot) shownName() string {
	const maxShown = 200
	switch {
	case !s.rule.ShowKeys:
		return ""
	case len(s.Name) > maxShown:
		return keyname.Text(s.Name[:maxShown]) + "..."
	}
	return keyname.Text(s.Name)
}

// Status is safe for concurrent use.
type Status struct {
	serve.Parts
	Server  *serve.Server
	Journal *Journal
}

// snapshots returns the hot keys, hottest first.
func (st *Status) snapshots() []snapshot {
	now := clock.Now()
	keys := st.Server.Detector.Tally(now)
	all := make([]snapshot, len(keys))
	for i, k := range keys {
		all[i] = take(k, now)
	}
	slices.SortFunc(all, func(a, b snapshot) int {
		return cmp.Or(cmp.Compare(b.heat(), a.heat()), cmp.Compare(b.FleetRate, a.FleetRate), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// top picks n of the snapshots. Half of the places go to those that weigh most on
// Redis, which absorbed keys must not crowd out.
func top(all []snapshot, n int) []snapshot {
	if len(all) <= n {
		return all
	}
	slices.SortStableFunc(all[n/2:], func(a, b snapshot) int { return cmp.Compare(b.nodeHeat(), a.nodeHeat()) })
	return all[:n]
}

// Hot returns the hot keys, hottest first.
func (st *Status) Hot() []Key {
	all := st.snapshots()
	keys := make([]Key, len(all))
	for i := range all {
		keys[i] = all[i].identify(st.Site.Topology)
	}
	return keys
}

// Record adds to the keys' histories. Call it once a second.
func (st *Status) Record() { st.Journal.history.extend(top(st.snapshots(), 2*pageKeys)) }
