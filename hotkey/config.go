package hotkey

import (
	"cmp"
	"errors"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/internal/check"
	"github.com/heatsink/heatsink/internal/fleetdata"
)

const (
	minWindow  = 10 * time.Millisecond
	maxWindow  = time.Minute
	maxMaxKeys = 1 << 20
)

// Config configures a Hook. In every field, zero means the default.
type Config struct {
	// Name is the "client" label of the metrics. The default is "default".
	Name string
	// Rules say how to treat keys; the first match wins. A key that matches none
	// is detected, and its concurrent commands travel in batches.
	Rules []Rule

	// Threshold is the requests a second, from this process, that make a key
	// hot. The default is 100.
	Threshold float64
	// ByteThreshold is the bytes a second that make a key hot. The default is 10 MiB.
	ByteThreshold float64
	// Window is the span over which rates are taken, from 10 ms to a minute. The
	// default is a second.
	Window time.Duration

	// MaxKeys is how many keys can be hot at once; the hottest stay. The default
	// is 4,096.
	MaxKeys int
	// CacheBytes is the budget of the local cache. The default is 64 MiB.
	CacheBytes int64
	// MetricKeys is how many keys get series of their own. The default is 20, and
	// a negative number means none.
	MetricKeys int

	// BatchAll has concurrent commands on cold keys travel in batches too, without
	// waiting. Keys that a rule ignores still go alone.
	BatchAll bool

	// Fleet adds up the traffic of several processes. The default is off.
	Fleet *Fleet
	// ObserveOnly starts the Hook as after SetObserveOnly(true).
	ObserveOnly bool

	// OnEvent is told when a key turns hot or cools. Calls come in order, on one
	// goroutine. If it falls far behind, events are dropped; a panic is recovered.
	OnEvent func(Event)
	// Logger gets the events, and the reasons why the Hook is not serving.
	Logger *slog.Logger
}

// Fleet makes a key hot in all processes when their traffic together makes it
// so. The processes count in Redis, under keys that start with "heatsink:".
type Fleet struct {
	// Name is the same in all processes of the fleet: up to 64 letters, digits,
	// dots, dashes and underscores. It is required.
	Name string
	// Threshold is the fleet's requests a second that make a key hot. The
	// default is 5,000.
	Threshold float64
	// FollowRules obeys the rules and pins that hotkeyscan publishes for the fleet.
	// They come before the process's own rules, but never override Ignore or
	// ShowKeys. Whoever can write the keys "heatsink:rules:*" can publish.
	FollowRules bool
}

// withDefaults checks all fields but Rules.
func (c Config) withDefaults() (Config, error) {
	c.Name = cmp.Or(c.Name, "default")
	c.Threshold = cmp.Or(c.Threshold, detect.DefaultRequests)
	c.ByteThreshold = cmp.Or(c.ByteThreshold, detect.DefaultBytes)
	c.Window = cmp.Or(c.Window, time.Second)
	c.MaxKeys = cmp.Or(c.MaxKeys, 4096)
	c.CacheBytes = cmp.Or(c.CacheBytes, 64<<20)
	c.MetricKeys = max(cmp.Or(c.MetricKeys, 20), 0)
	err := errors.Join(
		check.That(utf8.ValidString(c.Name), "Name must be UTF-8"),
		check.Rate("Threshold", c.Threshold),
		check.Rate("ByteThreshold", c.ByteThreshold),
		check.Between("Window", c.Window, minWindow, maxWindow),
		check.Between("MaxKeys", c.MaxKeys, 1, maxMaxKeys),
		check.That(c.CacheBytes > 0, "CacheBytes must not be negative"),
	)
	if c.Fleet != nil {
		c.Fleet = &Fleet{Name: c.Fleet.Name, Threshold: cmp.Or(c.Fleet.Threshold, 5000), FollowRules: c.Fleet.FollowRules}
		err = errors.Join(err, check.Rate("Fleet.Threshold", c.Fleet.Threshold), fleetdata.CheckName("Fleet.Name", c.Fleet.Name))
	}
	return c, err
}
