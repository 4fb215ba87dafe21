package localcache

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRistrettoItselfTellsHotFromCold(t *testing.T) {
	for range 20 {
		p, err := newPolicy[string](2, 100)
		require.NoError(t, err)
		t.Cleanup(func() { p.close() })
		slot := func(touches int) *Slot[string] {
			s := &Slot[string]{bytes: 1, demand: demand(0).plus(touches, 0)}
			p.report(0, s)
			return s
		}
		hot, warm := slot(90), slot(20)
		p.restore([]*Slot[string]{hot, warm})
		runtime.GC()
		runtime.GC()
		_, admitted := p.offer(slot(5))
		require.False(t, admitted)
		victims, admitted := p.offer(slot(50))
		require.True(t, admitted)
		require.Equal(t, []*Slot[string]{warm}, victims)
	}
}

func TestForgettingDemandKeepsMoreEntriesThanRistrettoQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const held = 40_000
		var k Key
		c, slots := newCache(t, held), make([]Slot[string], held+2)
		for i := range slots {
			if i >= held {
				time.Sleep(2 * halfLife)
				c.Touch(&slots[i], 12)
			}
			require.True(t, c.Put(&slots[i], entry("v", k.Begin(1)), 1))
		}
		require.Equal(t, Stats{Bytes: held, Entries: held, Evictions: 2}, c.Stats())
	})
}

func TestRandomUseEvictsNoHotterEntryAndKeepsStatsRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 1000
		var k Key
		c, slots := newCache(t, budget), make([]Slot[string], 60)
		sizes := map[*Slot[string]]int64{}
		random := rand.New(rand.NewPCG(3, 4))
		for range 5000 {
			time.Sleep(20 * time.Millisecond)
			c.Touch(&slots[random.IntN(len(slots))], 1+random.IntN(12))
			s, stored := &slots[random.IntN(len(slots))], false
			if random.IntN(10) == 0 {
				c.Drop(s)
			} else {
				sizes[s] = 1 << random.IntN(10)
				stored = c.Put(s, entry("v", k.Begin(1)), sizes[s])
			}
			require.Equal(t, stored, s.Get(&k, 2) != nil)
			var bytes int64
			for other, size := range sizes {
				if other.Get(&k, 2) != nil {
					bytes += size
					continue
				}
				require.True(t, other == s || stored && other.demand <= s.demand)
				delete(sizes, other)
			}
			require.LessOrEqual(t, bytes, int64(budget))
			require.Equal(t, bytes, c.Stats().Bytes)
			require.EqualValues(t, len(sizes), c.Stats().Entries)
		}
	})
}
