package monitor

import (
	"cmp"
	"math/rand/v2"
	"time"
)

const (
	// loadShare is how much of a server's time MONITOR may cost. Watching for
	// that part of the time cannot cost more, whatever the lines hold.
	loadShare = 0.025
	// enoughLines a second show a key with 5% of the traffic 500 times in a scan.
	enoughLines = 4000

	// What the slowest server that was measured, Redis 6.2, spends on a line.
	lineCost = 3 * time.Microsecond
	byteCost = 40 * time.Nanosecond
	// maxSliceCost ends a slice that meets a burst or a huge value.
	maxSliceCost = 50 * time.Millisecond

	meanRound = 100 * time.Millisecond
	maxGrowth = 4
)

// Duty says when to take slices. A round is a slice and the pause after it. A
// quiet server is watched all the time, and a busy one for moments. The zero
// Duty is ready.
type Duty struct{ part float64 }

// Next returns the lengths of a slice and of its round. They vary, so that
// traffic with a rhythm cannot hide in the pauses.
func (d *Duty) Next() (slice, round time.Duration) {
	round = meanRound/2 + rand.N(meanRound)
	return time.Duration(float64(round) * cmp.Or(d.part, loadShare)), round
}

// Record learns from a slice, and returns how long its round must last to pay for it.
func (d *Duty) Record(s Slice) time.Duration {
	affordable := time.Duration(float64(min(s.cost, s.length)) / loadShare)
	round := max(affordable, time.Duration(len(s.Requests))*time.Second/enoughLines, 1)
	d.part = min(float64(max(s.length, time.Millisecond))/float64(round), maxGrowth*cmp.Or(d.part, loadShare), 1)
	return round
}
