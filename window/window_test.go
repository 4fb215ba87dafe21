package window

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type count int

func (c count) Plus(d count) count { return c + d }

func TestSumEqualsTheEventsInTheCoveredSpan(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	ring := New[count](time.Second)
	var events []time.Duration
	var now time.Duration
	for range 3000 {
		now += time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(12)))
		at := max(0, now-time.Duration(random.Int64N(int64(time.Millisecond)<<random.IntN(12))))
		ring.Add(at, 1)
		events = append(events, at)

		covered := ring.Covered(now)
		require.True(t, 900*time.Millisecond <= covered && covered < time.Second, covered)
		var want count
		for _, e := range events {
			if e >= now-covered {
				want++
			}
		}
		require.Equal(t, want, ring.Sum(now))
	}
}
