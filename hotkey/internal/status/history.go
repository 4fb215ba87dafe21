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

type cooledKey struct {
	snapshot
	past  minute
	until time.Time
}

// history is safe for concurrent use.
type history struct {
	mu     sync.Mutex
	hot    map[string]*minute
	cooled []cooledKey // latest first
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
	cooled := cooledKey{k, h.of(k.Name), time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.hot, k.Name)
	h.cooled = slices.Insert(h.cooled[:min(len(h.cooled), cooledKeys-1)], 0, cooled)
}

func (h *history) lastCooled() []cooledKey {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.cooled)
}
