package pace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// shareTaken simulates ten seconds of batches, with sleeps that overshoot.
func shareTaken(limit, othersLoad float64, roundTrip time.Duration) float64 {
	start := time.Unix(1, 0)
	p, now := New(limit), start
	p.Record(now.Add(-roundTrip), now)
	var worked time.Duration
	for ; now.Sub(start) < 10*time.Second; worked += BatchTime {
		if delay := p.Delay(now); delay > 0 {
			now = now.Add(delay + 700*time.Microsecond)
		}
		if p.WantsSample(now) {
			p.Sample(now, worked+time.Duration(othersLoad*float64(now.Sub(start))))
		}
		sent := now
		now = now.Add(roundTrip + BatchTime)
		p.Record(sent, now)
	}
	return float64(worked) / float64(now.Sub(start))
}

func TestShare(t *testing.T) {
	const near, far = 20 * time.Microsecond, 2 * time.Millisecond
	assert.InDelta(t, 0.25, shareTaken(0.25, 0, near), 0.005)
	assert.InDelta(t, 0.25, shareTaken(0.25, 0, far), 0.005, "the network's time is not the server's")
	assert.InDelta(t, 0.10, shareTaken(0.25, 0.6, near), 0.01, "a busy server")
	assert.InDelta(t, 0.03, shareTaken(0.25, 1, near), 0.01, "a saturated server")
	assert.InDelta(t, 0.98, shareTaken(1, 1, near), 0.005, "unpaced")
}

func TestAPauseEarnsNoBurstAndAStallNoLongPause(t *testing.T) {
	p, now := New(0.25), time.Unix(1, 0)
	p.Record(now, now.Add(time.Microsecond))
	now = now.Add(time.Hour)
	p.Record(now, now.Add(BatchTime))
	assert.Greater(t, p.Delay(now.Add(BatchTime)), BatchTime)
	p.Record(now, now.Add(time.Minute))
	assert.Equal(t, maxPause, p.Delay(now.Add(time.Minute)))
}

func TestSizerFollowsTheCost(t *testing.T) {
	s := Sizer{Min: 10, Max: 2000}
	for _, c := range []struct {
		each time.Duration
		want int
	}{{2 * time.Microsecond, 500}, {time.Nanosecond, 2000}, {20 * time.Microsecond, 50}, {time.Second, 10}} {
		for range 8 {
			s.Record(time.Duration(s.Size()) * c.each)
		}
		assert.InDelta(t, c.want, s.Size(), 1)
	}
}
