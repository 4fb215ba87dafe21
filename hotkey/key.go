package hotkey

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/keyname"
)

// Key is a hot key at one moment. Rates are a second, over the last Window, and
// of this process.
type Key struct {
	// Name is the key, as raw bytes. For one over 1 KiB, it is the start and a digest.
	Name string
	// ID stands for the key in metrics and logs: the first 12 hex digits of the
	// SHA-256 of Name.
	ID string
	// Node is the address of the key's primary, or empty while that is unknown.
	Node string
	// Rule is the pattern of the rule that matches, or empty.
	Rule string
	// Since is when the key turned hot.
	Since time.Time

	// Reads, Writes and Bytes include what was answered locally.
	Reads, Writes, Bytes float64
	// Absorbed is the part of Reads and Writes that did not reach the Node, and
	// AbsorbedBytes that of Bytes.
	Absorbed, AbsorbedBytes float64
	// Absorbable is, under ObserveOnly, an estimate of the Reads that would have
	// been absorbed.
	Absorbable float64

	// Pinned is whether Pin keeps the key hot.
	Pinned bool
	// FleetRate is the whole fleet's requests a second, if that makes the key hot.
	FleetRate float64
}

func (k *Key) heat() float64 { return heat(k.Reads+k.Writes, k.Bytes) }

// pressure is the heat that reaches the node.
func (k *Key) pressure() float64 { return heat(k.reaching(), k.Bytes-k.AbsorbedBytes) }

func (k *Key) reaching() float64 { return max(k.Reads+k.Writes-k.Absorbed, 0) }

// snapshot is a Key with what it was taken from.
type snapshot struct {
	Key
	source *hotKey
	rule   *rule
}

// Hot returns the hot keys, hottest first.
func (h *Hook) Hot() []Key {
	snapshots := h.snapshots()
	keys := make([]Key, len(snapshots))
	for i := range snapshots {
		keys[i] = h.identify(&snapshots[i])
	}
	return keys
}

// snapshots returns the hot keys, hottest first, not yet identified.
func (h *Hook) snapshots() []snapshot {
	keys, now := h.tally()
	return rank(keys, now)
}

func rank(keys []*hotKey, now time.Duration) []snapshot {
	all := make([]snapshot, len(keys))
	for i, k := range keys {
		all[i] = k.snapshot(now)
	}
	slices.SortFunc(all, func(a, b snapshot) int {
		return cmp.Or(cmp.Compare(b.heat(), a.heat()), cmp.Compare(b.FleetRate, a.FleetRate), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// foremost picks n of the ranked keys. Half of the places go to those that weigh
// most on Redis, which absorbed keys must not crowd out.
func foremost(ranked []snapshot, n int) []snapshot {
	if len(ranked) <= n {
		return ranked
	}
	slices.SortStableFunc(ranked[n/2:], func(a, b snapshot) int { return cmp.Compare(b.pressure(), a.pressure()) })
	return ranked[:n]
}

func (k *hotKey) snapshot(now time.Duration) snapshot {
	read, r := k.read(now), k.rule.Load()
	rate := func(n float64) float64 { return n / read.seconds }
	return snapshot{source: k, rule: r, Key: Key{
		Name: k.name, Rule: r.label, Pinned: read.pinned, FleetRate: read.fleetRate,
		Reads: rate(float64(read.reads)), Writes: rate(float64(read.writes)), Bytes: rate(float64(read.bytes)),
		Absorbed: rate(min(float64(read.absorbed), read.requests())), AbsorbedBytes: rate(float64(min(read.absorbedBytes, read.bytes))),
		Absorbable: rate(float64(min(read.absorbable, read.reads))),
	}}
}

// identify adds the fields that are worth working out only for keys that are shown.
func (h *Hook) identify(s *snapshot) Key {
	digest := sha256.Sum256([]byte(s.Name))
	s.ID, s.Since = hex.EncodeToString(digest[:6]), clock.Wall(s.source.since)
	if !s.source.long || !h.topology.Sharded() {
		if node, err := h.topology.Primary(h.ctx, s.Name); err == nil {
			s.Node = h.topology.Addr(node)
		}
	}
	return s.Key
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
