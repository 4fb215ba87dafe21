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
// Each slot has its own, because ristretto's counters stop at 15 and do not fade
// with time.
type demand float64

// oneTouch is the demand of a single touch at that age of the cache.
func oneTouch(age time.Duration) float64 { return firstTouch + float64(age)/float64(halfLife) }

func (d demand) touches(age time.Duration) float64 { return math.Exp2(float64(d) - oneTouch(age)) }

func (d demand) plus(touches int, age time.Duration) demand {
	return demand(oneTouch(age) + math.Log2(d.touches(age)+float64(touches)))
}

func (d demand) displaces(other demand) bool { return other == 0 || d > other+lead }

// level fits the demand into ristretto's counters. One touch makes 1, one touch
// a second 3, and twelve a second 13.
func (d demand) level(age time.Duration) uint8 {
	return uint8(min(math.Sqrt(2*d.touches(age)), 15))
}
