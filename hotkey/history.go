package hotkey

import (
	"slices"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// pageKeys is how many keys the live page shows, and so how many have a history.
	pageKeys   = 200
	cooledKeys = 50
)

// history is a key's requests a second at each sweep of the last minute, oldest first.
type history [60]float32

// cooledKey holds on to nothing of the hot key.
type cooledKey struct {
	Key
	history history
	until   time.Time
}

func (h *Hook) extendHistories(keys []*hotKey, now time.Duration) {
	ranked := rank(keys, now)
	shown := len(foremost(ranked, pageKeys))
	h.tallyMu.Lock()
	defer h.tallyMu.Unlock()
	for i, s := range ranked {
		k := s.source
		if i >= 2*pageKeys {
			k.history = nil
		} else if k.history == nil && i < shown {
			k.history = new(history)
		}
		if k.history != nil {
			copy(k.history[:], k.history[1:])
			k.history[len(k.history)-1] = float32(s.Reads + s.Writes)
		}
	}
}

// rememberCooled needs tallyMu.
func (h *Hook) rememberCooled(k *hotKey) {
	if h.ctx.Err() != nil {
		return
	}
	s := k.snapshot(clock.Now())
	cooled := cooledKey{Key: h.identify(&s), until: time.Now()}
	if k.history != nil {
		cooled.history = *k.history
	}
	h.lastCooled = slices.Insert(h.lastCooled[:min(len(h.lastCooled), cooledKeys-1)], 0, cooled)
}
