package hotkey

import (
	"crypto/sha256"
	_ "embed" // for the page
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/keyname"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/page.js
	pageJS string
)

// Handler returns the live page, which works under any path. It answers with
// JSON for "?format=json" or "Accept: application/json". It is read-only, but it
// shows key names whatever the rules say, so mount it as privately as pprof.
func (h *Hook) Handler() http.Handler {
	page := strings.NewReplacer("/*style*/", pageCSS, "/*script*/", pageJS).Replace(pageHTML)
	policy := fmt.Sprintf("default-src 'none'; connect-src 'self'; img-src data:; style-src %s; script-src %s", hashSource(pageCSS), hashSource(pageJS))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Content-Security-Policy", policy)
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "the page is read-only", http.StatusMethodNotAllowed)
		case r.URL.Query().Get("format") == "json" || strings.HasPrefix(r.Header.Get("Accept"), "application/json"):
			header.Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(h.view()) // it fails only if the reader has gone
		default:
			header.Set("Content-Type", "text/html; charset=utf-8")
			fmt.Fprint(w, page)
		}
	})
}

func hashSource(text string) string {
	digest := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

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
