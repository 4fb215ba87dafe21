package hotkey

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/heatsink/heatsink/hotkey/internal/status"
)

// Key is a hot key at one time. Rates are a second, over the last Window, and
// of this process.
type Key struct {
	// Name is the key, as raw bytes. For one over 1 KiB, it is the start and a digest.
	Name string
	// ID stands for the key in metrics and logs: the first 12 hex digits of the
	// SHA-256 of the whole key.
	ID string
	// Node is the address of the key's primary, or empty while that is unknown.
	Node string
	// Rule is the pattern of the rule that matches, or empty.
	Rule string
	// Since is when the key turned hot.
	Since time.Time

	// Reads, Writes and Bytes include what was answered locally.
	Reads, Writes, Bytes float64
	// Absorbed is the part of Reads and Writes that was answered without a command
	// of its own on the Node, and AbsorbedBytes that of Bytes.
	Absorbed, AbsorbedBytes float64
	// Absorbable is, under ObserveOnly, an estimate of the requests that would have
	// been absorbed.
	Absorbable float64
	// Refused is the part of Reads and Writes that a Limit refused.
	Refused float64
	// Failed is the part that got no answer or an error reply. None of it is Absorbed.
	Failed float64
	// RoundTrips is what the requests cost the Node in reads and writes on its
	// sockets. A command in a batch or pipeline counts for its part of one.
	RoundTrips float64

	// Pinned is whether Pin keeps the key hot.
	Pinned bool
	// FleetRate is the whole fleet's requests a second, if that makes the key hot.
	FleetRate float64
}

// EventKind says what happened to a key.
type EventKind string

// The kinds of Event.
const (
	Heated EventKind = status.Heated
	Cooled EventKind = status.Cooled
)

// Event is a key turning hot or cooling.
type Event struct {
	Kind EventKind
	Key  Key
}

// Hot returns the hot keys, hottest first.
func (h *Hook) Hot() []Key { return convert(h.status.Hot(), func(k status.Key) Key { return Key(k) }) }

// Collector returns the Hook's metrics, which are read at scrape time. Hooks
// with different Names can share a registry.
func (h *Hook) Collector() prometheus.Collector { return h.status.Collector() }

// Handler returns the live page, which works under any path. It answers with
// JSON for "?format=json" or "Accept: application/json", and "?q=" filters by name
// or ID. It is read-only, but it shows key names whatever the rules say, so mount
// it as privately as pprof.
func (h *Hook) Handler() http.Handler { return h.status.Page() }

func (c *Config) forStatus() status.Config {
	cfg := status.Config{Name: c.Name, MaxKeys: c.MaxKeys, MetricKeys: c.MetricKeys, Logger: c.Logger}
	if onEvent := c.OnEvent; onEvent != nil {
		cfg.OnEvent = func(kind string, k status.Key) { onEvent(Event{EventKind(kind), Key(k)}) }
	}
	return cfg
}
