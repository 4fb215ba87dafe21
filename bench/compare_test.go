package bench

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

func init() { logging.Disable() }

const minRounds = 7

// contender does n operations.
type contender struct {
	name string
	run  func(n int)
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// compare times Heatsink and its peers in rounds of n operations each, in random
// order, so that all meet the same noise. It reports each one's median time for an
// operation, and as "x-peer" the median of the rounds' ratios: above 1,
// Heatsink is faster. It returns the times, Heatsink's first.
func compare(b *testing.B, n int, ours contender, peers ...contender) []float64 {
	all := append([]contender{ours}, peers...)
	times := make([][]float64, len(all))
	round := func() {
		for _, i := range rand.Perm(len(all)) {
			start := time.Now()
			all[i].run(n)
			times[i] = append(times[i], float64(time.Since(start))/float64(n))
		}
	}
	for b.Loop() {
		round()
	}
	for len(times[0]) < minRounds {
		round()
	}

	medians := []float64{median(times[0])}
	b.ReportMetric(medians[0], "ns/op")
	for i, peer := range peers {
		ratios := slices.Clone(times[i+1])
		for r := range ratios {
			ratios[r] /= times[0][r]
		}
		medians = append(medians, median(times[i+1]))
		b.ReportMetric(medians[i+1], peer.name+"-ns/op")
		b.ReportMetric(median(ratios), "x-"+peer.name)
	}
	return medians
}
