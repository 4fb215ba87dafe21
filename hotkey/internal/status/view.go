package status

import (
	"slices"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/keyname"
)

// pageView is a released format: its fields may be added to, and never changed.
type pageView struct {
	Version     int                       `json:"version"`
	Client      string                    `json:"client"`
	Time        time.Time                 `json:"time"`
	Started     time.Time                 `json:"started"`
	Closed      bool                      `json:"closed"`
	FailedTotal int64                     `json:"failed_total"`
	CountOnly   string                    `json:"count_only,omitzero"`
	ObserveOnly bool                      `json:"observe_only"`
	Tracking    map[string]tracking.State `json:"tracking"`
	FleetUp     *bool                     `json:"fleet_up,omitzero"`
	HotKeys     int                       `json:"hot_keys"`
	Found       int                       `json:"found"`
	Keys        []keyView                 `json:"keys"`
	Cooled      []keyView                 `json:"cooled"`
}

type keyView struct {
	Name       string     `json:"name"`
	ID         string     `json:"id"`
	Node       string     `json:"node"`
	Nodes      []nodeView `json:"nodes"`
	Rule       string     `json:"rule"`
	Since      time.Time  `json:"since"`
	Until      time.Time  `json:"until,omitzero"`
	Reads      float64    `json:"reads"`
	Writes     float64    `json:"writes"`
	Bytes      float64    `json:"bytes"`
	Absorbed   float64    `json:"absorbed"`
	Absorbable float64    `json:"absorbable"`
	Refused    float64    `json:"refused"`
	Failed     float64    `json:"failed"`
	RoundTrips float64    `json:"round_trips"`
	Pinned     bool       `json:"pinned"`
	FleetRate  float64    `json:"fleet_rate"`
	History    minute     `json:"history"`
	Peak       float64    `json:"peak"`
	PeakBytes  float64    `json:"peak_bytes"`
	PeakAt     time.Time  `json:"peak_at"`
	Times      int        `json:"times"`
	advice
}

// nodeView is the requests a second that reach one node.
type nodeView struct {
	Node     string  `json:"node"`
	Requests float64 `json:"requests"`
}

func (st *Status) viewOf(s *snapshot) keyView {
	k := s.identify(st.Site.Topology)
	row := keyView{
		Name: keyname.Text(k.Name), ID: k.ID, Node: k.Node, Rule: k.Rule, Since: k.Since,
		Reads: k.Reads, Writes: k.Writes, Bytes: k.Bytes, Absorbed: k.Absorbed, Absorbable: k.Absorbable,
		Refused: k.Refused, Failed: k.Failed, RoundTrips: k.RoundTrips, Pinned: k.Pinned, FleetRate: k.FleetRate,
		Peak: s.Peak.Requests, PeakBytes: s.Peak.Bytes, PeakAt: clock.Wall(s.Peak.At),
	}
	for _, part := range s.byNode() {
		row.Nodes = append(row.Nodes, nodeView{part.Node, part.reaching()})
	}
	return row
}

// view shows the keys that the query finds.
func (st *Status) view(query string) pageView {
	keys, history := st.snapshots(), &st.Journal.history
	view := pageView{
		Version: 1, Client: st.Journal.cfg.Name, Time: time.Now(), Started: st.Journal.started, HotKeys: len(keys),
		Closed: st.Site.Mode() == attach.Closed, FailedTotal: st.Server.Stats.Failed.Events(),
		Tracking: st.Origins.Links(), Keys: []keyView{}, Cooled: []keyView{},
	}
	hook := hookState{onlyReplica: st.Origins.OnlyReplica()}
	hook.halted, hook.observeOnly = st.Site.Restraints()
	if view.ObserveOnly = hook.observeOnly; hook.halted != nil {
		view.CountOnly = hook.halted.Text
	}
	if st.Fleet != nil {
		view.FleetUp = new(st.Fleet.Up())
	}

	filter, cooled := newFilter(query), history.lastCooled()
	keys = filter.apply(keys)
	view.Found = len(keys)
	for _, k := range top(keys, pageKeys) {
		times := 1
		if i := slices.IndexFunc(cooled, func(old cooledKey) bool { return old.Name == k.Name }); i >= 0 {
			k.Peak, times = cooled[i].Peak.Max(k.Peak), cooled[i].times+1
			cooled = slices.Delete(cooled, i, i+1)
		}
		row := st.viewOf(&k)
		row.History, row.Times, row.advice = history.of(k.Name), times, k.advise(hook)
		view.Keys = append(view.Keys, row)
	}
	for _, k := range cooled {
		if filter.match(&k.snapshot) != unmatched {
			row := st.viewOf(&k.snapshot)
			row.History, row.Times, row.Until = k.past, k.times, k.until
			view.Cooled = append(view.Cooled, row)
		}
	}
	return view
}
