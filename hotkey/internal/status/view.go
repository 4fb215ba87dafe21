package status

import (
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/rules"
)

type pageView struct {
	Version     int                       `json:"version"`
	Client      string                    `json:"client"`
	Time        time.Time                 `json:"time"`
	CountOnly   string                    `json:"count_only,omitzero"`
	ObserveOnly bool                      `json:"observe_only"`
	Tracking    map[string]tracking.State `json:"tracking"`
	FleetUp     *bool                     `json:"fleet_up,omitzero"`
	HotKeys     int                       `json:"hot_keys"`
	Keys        []keyView                 `json:"keys"`
	Cooled      []keyView                 `json:"cooled"`
}

type keyView struct {
	Name       string          `json:"name"`
	ID         string          `json:"id"`
	Node       string          `json:"node"`
	Rule       string          `json:"rule"`
	Since      time.Time       `json:"since"`
	Until      time.Time       `json:"until,omitzero"`
	Reads      float64         `json:"reads"`
	Writes     float64         `json:"writes"`
	Bytes      float64         `json:"bytes"`
	Absorbed   float64         `json:"absorbed"`
	Absorbable float64         `json:"absorbable"`
	Refused    float64         `json:"refused"`
	RoundTrips float64         `json:"round_trips"`
	Pinned     bool            `json:"pinned"`
	FleetRate  float64         `json:"fleet_rate"`
	History    minute          `json:"history"`
	Why        string          `json:"why,omitzero"`
	Help       *rules.Settings `json:"help,omitzero"`
}

func viewOf(k Key) keyView {
	return keyView{
		Name: keyname.Text(k.Name), ID: k.ID, Node: k.Node, Rule: k.Rule, Since: k.Since,
		Reads: k.Reads, Writes: k.Writes, Bytes: k.Bytes, Absorbed: k.Absorbed, Absorbable: k.Absorbable,
		Refused: k.Refused, RoundTrips: k.RoundTrips, Pinned: k.Pinned, FleetRate: k.FleetRate,
	}
}

func (st *Status) view() pageView {
	keys, history := st.snapshots(), &st.Journal.history
	view := pageView{
		Version: 1, Client: st.Journal.cfg.Name, Time: time.Now(), HotKeys: len(keys),
		Tracking: st.Origins.Links(), Keys: []keyView{}, Cooled: []keyView{},
	}
	why, observeOnly := st.Site.Restraints()
	if view.ObserveOnly = observeOnly; why != nil {
		view.CountOnly = why.Text
	}
	if st.Fleet != nil {
		view.FleetUp = new(st.Fleet.Up())
	}
	for _, k := range top(keys, pageKeys) {
		row := viewOf(k.identify(st.Site.Topology))
		row.Why, row.Help = k.advice(why, observeOnly)
		row.History = history.of(k.Name)
		view.Keys = append(view.Keys, row)
	}
	for _, k := range history.lastCooled() {
		row := viewOf(k.identify(st.Site.Topology))
		row.History, row.Until = k.past, k.until
		view.Cooled = append(view.Cooled, row)
	}
	return view
}
