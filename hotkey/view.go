package hotkey

import (
	"time"

	"github.com/heatsink/heatsink/internal/keyname"
)

type pageView struct {
	Version     int               `json:"version"`
	Client      string            `json:"client"`
	Time        time.Time         `json:"time"`
	CountOnly   string            `json:"count_only,omitzero"`
	ObserveOnly bool              `json:"observe_only"`
	Tracking    map[string]string `json:"tracking"`
	FleetUp     *bool             `json:"fleet_up,omitzero"`
	HotKeys     int               `json:"hot_keys"`
	Keys        []keyView         `json:"keys"`
	Cooled      []keyView         `json:"cooled"`
}

type keyView struct {
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	Node       string    `json:"node"`
	Rule       string    `json:"rule"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until,omitzero"`
	Reads      float64   `json:"reads"`
	Writes     float64   `json:"writes"`
	Bytes      float64   `json:"bytes"`
	Absorbed   float64   `json:"absorbed"`
	Absorbable float64   `json:"absorbable"`
	Pinned     bool      `json:"pinned"`
	FleetRate  float64   `json:"fleet_rate"`
	History    history   `json:"history"`
	Why        string    `json:"why,omitzero"`
	Help       *Rule     `json:"help,omitzero"`
}

func viewOf(k Key) keyView {
	return keyView{
		Name: keyname.Text(k.Name), ID: k.ID, Node: k.Node, Rule: k.Rule, Since: k.Since,
		Reads: k.Reads, Writes: k.Writes, Bytes: k.Bytes, Absorbed: k.Absorbed, Absorbable: k.Absorbable,
		Pinned: k.Pinned, FleetRate: k.FleetRate,
	}
}

func (h *Hook) view() pageView {
	keys := h.snapshots()
	view := pageView{
		Version: 1, Client: h.cfg.Name, Time: time.Now(), HotKeys: len(keys),
		Tracking: map[string]string{}, Keys: []keyView{}, Cooled: []keyView{},
	}
	var halted *halt
	if halted, view.ObserveOnly = h.restraints(); halted != nil {
		view.CountOnly = halted.explanation
	}
	for node, state := range h.tracker.States() {
		view.Tracking[h.topology.Addr(node)] = string(state)
	}
	if h.fleet != nil {
		view.FleetUp = new(h.fleet.Up())
	}
	keys = foremost(keys, pageKeys)
	for i := range keys {
		row := viewOf(h.identify(&keys[i]))
		row.Why, row.Help = h.advise(&keys[i])
		view.Keys = append(view.Keys, row)
	}

	h.tallyMu.Lock()
	defer h.tallyMu.Unlock()
	for i := range keys {
		if past := keys[i].source.history; past != nil {
			view.Keys[i].History = *past
		}
	}
	for _, cooled := range h.lastCooled {
		row := viewOf(cooled.Key)
		row.History, row.Until = cooled.history, cooled.until
		view.Cooled = append(view.Cooled, row)
	}
	return view
}
