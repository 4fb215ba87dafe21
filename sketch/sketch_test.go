package sketch

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newSketch(t *testing.T, cfg Config) *Sketch {
	t.Helper()
	s, err := New(cfg)
	require.NoError(t, err)
	return s
}

func TestBadConfigNamesTheField(t *testing.T) {
	_, err := New(Config{K: -1})
	require.ErrorContains(t, err, "K must")
	_, err = New(Config{Bytes: 10})
	require.ErrorContains(t, err, "Bytes must")
}

func TestFindsTheTopOfAZipfStream(t *testing.T) {
	s := newSketch(t, Config{K: 50, Bytes: 8 << 10})
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 1_000_000)
	truth := map[string]uint64{}
	for range 200_000 {
		key := strconv.FormatUint(zipf.Uint64(), 10)
		truth[key]++
		s.Add(key, 1)
	}
	counts := slices.Sorted(maps.Values(truth))
	top := s.Top()
	require.Len(t, top, 50)
	for i, item := range top {
		assert.InEpsilon(t, counts[len(counts)-1-i], item.Count, 0.05)
		assert.InEpsilon(t, truth[item.Key], item.Count, 0.05)
	}
}

func TestALateHeavyKeyDisplacesTheWeakest(t *testing.T) {
	s := newSketch(t, Config{K: 2})
	s.Add("a", 1000)
	s.Add("b", 900)
	s.Add("c", 950)
	assert.Equal(t, []Item{{"a", 1000}, {"c", 950}}, s.Top())
	s.Add("b", 200)
	assert.Equal(t, []Item{{"b", 1100}, {"a", 1000}}, s.Top(), "a demoted key keeps its count")
	s.Halve()
	s.Add("d", 520)
	assert.Equal(t, []Item{{"b", 550}, {"d", 520}}, s.Top())
}

func TestConcurrentAddsAreAllCounted(t *testing.T) {
	s := newSketch(t, Config{K: 10})
	s.Add("hot", 1000)
	var adders sync.WaitGroup
	for g := range 8 {
		adders.Go(func() {
			for i := range 5000 {
				s.Add("hot", 1)
				s.Add(strconv.Itoa(g*5000+i), 1)
			}
		})
	}
	adders.Wait()
	assert.Equal(t, Item{"hot", 41_000}, s.Top()[0])
}

func TestAddDoesNotAllocate(t *testing.T) {
	s := newSketch(t, Config{K: 1})
	s.Add("leader", 1000)
	assert.Zero(t, testing.AllocsPerRun(100, func() { s.Add("leader", 1); s.Add("other", 1) }))
}

func TestTableSaturatesHalvesAndForgets(t *testing.T) {
	table, err := NewTable(64)
	require.NoError(t, err)
	const a, b = 1 << 50, 2 << 50
	table.Add(a, math.MaxUint32)
	assert.EqualValues(t, maxCount, table.Add(a, 5))
	table.Add(b, 10)
	table.Halve()
	assert.EqualValues(t, 6, table.Add(b, 1))
	table.Forget(a)
	assert.EqualValues(t, 1, table.Add(a, 1))
	assert.EqualValues(t, 7, table.Add(b, 1))
}

func TestLargeCountsStayClose(t *testing.T) {
	table, err := NewTable(32)
	require.NoError(t, err)
	var count uint32
	for range 1_000_000 {
		count = table.Add(1<<50, 1)
	}
	assert.InEpsilon(t, 1_000_000, count, 0.08)
}
