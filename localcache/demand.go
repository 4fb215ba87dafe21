package localcache

import (
	"math"
	"time"
)

const (
	halfLife = 5 * time.Second
	// lead is how far a slot must be ahead to evict another: by a quarter. Without
	// it, slots in equal demand would evict each other in turn.
	lead = 0.32
	// firstTouch puts any touch far above the zero demand.
	firstTouch = 64
)

// demand is log2 of a slot's touches, where a touch weighs twice as much as one
// a halfLife earlier. So old touches fade without being visited, and time alone
// never changes the order of slots. Zero stands for no touches.
//
// Each slot has its own, because a shared sketch such as ristretto's drops
// touches at a garbage collection or in a burst, and stops counting at 15.
type demand float64

func (d demand) plus(touches int, age time.Duration) demand {
	now := firstTouch + float64(age)/float64(halfLife)
	return demand(now + math.Log2(math.Exp2(float64(d)-now)+float64(touches)))
}

func (d demand) displaces(other demand) bool { return other == 0 || d > other+lead }

// byDemand is a heap of slots. The first is the least in demand, and among equals
// the one that was filled longest ago.
type byDemand[V any] []*Slot[V]

func (h byDemand[V]) has(s *Slot[V]) bool { return s.position < len(h) && h[s.position] == s }

func (h byDemand[V]) Len() int { return len(h) }

func (h byDemand[V]) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.demand < b.demand || a.demand == b.demand && a.lastPut < b.lastPut
}

func (h byDemand[V]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *byDemand[V]) Push(slot any) {
	s := slot.(*Slot[V])
	s.position = len(*h)
	*h = append(*h, s)
}

func (h *byDemand[V]) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return s
}
