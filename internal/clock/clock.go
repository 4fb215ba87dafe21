// Package clock reads monotonic time as a plain duration, and waits.
package clock

import "time"

// Forever stands for no limit. It is safe to add to.
const Forever = 100 * 365 * 24 * time.Hour

// The origin lies a day back, so that the zero duration is long past.
var origin = time.Now().Add(-24 * time.Hour)

// Now returns the time since the origin. It costs half of time.Now.
func Now() time.Duration { return time.Since(origin) }

// Wall converts a reading of Now to the time of day.
func Wall(at time.Duration) time.Time { return time.Now().Add(at - Now()).Round(0) }

// Lazy is a reading of Now that is taken when it is first needed. Zero is none yet.
type Lazy time.Duration

// Get returns the reading.
func (l *Lazy) Get() time.Duration {
	if *l == 0 {
		*l = Lazy(Now())
	}
	return time.Duration(*l)
}
