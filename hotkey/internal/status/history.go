package status

import (
	"slices"
	"sync"
	"time"
)

const (
	// pageKeys is how many keys the live page shows. Twice as many have a history.
	pageKeys   = 200
	cooledKeys = 50
)

// minute is a key's requests a second at each second of the last minute, oldest first.
type minute [60]float32

// cooledKey is a key's latest time of being hot, with the peak of all its times.
type cooledKey struct {
	snapshot
	past  minute
	until time.Time
	times int
}

// history is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	hot    map[string]*minute
	cooled []cooledKey // latest first, one for each key
}

// extend forgets all other keys.
func (h *history) extend(keys []snapshot) {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := make(map[string]*minute, len(keys))
	for _, k := range keys {
		past := h.hot[k.Name]
		if past == nil {
			past = new(minute)
		}
		copy(past[:], past[1:])
		past[len(past)-1], next[k.Name] = float32(k.Reads+k.Writes), past
	}
	h.hot = next
}

func (h *history) of(name string) (past minute) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.hot[name]; known != nil {
		past = *known
	}
	return past
}

func (h *history) cool(k snapshot) {
	cooled := cooledKey{k, h.of(k.Name), time.Now(), 1}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.hot, k.Name)
	if i := slices.IndexFunc(h.cooled, func(old cooledKey) bool { return old.Name == k.Name }); i >= 0 {
		cooled.Peak, cooled.times = h.cooled[i].Peak.Max(k.Peak), h.cooled[i].times+1
		h.cooled = slices.Delete(h.cooled, i, i+1)
	} else if len(h.cooled) == cooledKeys {
		i = h.leastMissed()
		h.cooled = slices.Delete(h.cooled, i, i+1)
	}
	h.cooled = slices.Insert(h.cooled, 0, cooled)
}

// leastMissed picks the lowest peak of the older half, so that keys which hover
// around the threshold push out no incident.
func (h *history) leastMissed() int {
	least := len(h.cooled) - 1
	for i := least; i >= len(h.cooled)/2; i-- {
		if h.cooled[i].Peak.Heat() < h.cooled[least].Peak.Heat() {
			least = i
		}
	}
	return least
}

func (h *history) lastCooled() []cooledKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.cooled)
}
