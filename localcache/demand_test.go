package localcache

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTouchesSurviveGarbageCollections(t *testing.T) {
	var k Key
	var hottest, untouched Slot[string]
	c := newCache(t, 100)
	require.True(t, c.Put(&hottest, entry("v", k.Begin(1)), 64))
	for range 3 {
		c.Touch(&hottest, 12)
		runtime.GC()
		runtime.GC()
	}
	assert.False(t, c.Put(&untouched, entry("v", k.Begin(1)), 64))
	assert.NotNil(t, hottest.Get(&k, 2))
}

func TestTheMostReadOfManySlotsStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const levels, each = 12, 600
		var k Key
		slots := make([]Slot[string], levels*each)
		c, err := New[string](2*each, len(slots))
		require.NoError(t, err)
		defer c.Close()
		random := rand.New(rand.NewPCG(1, 2))
		round := func(times func(i int) int) {
			for _, i := range random.Perm(len(slots)) {
				if c.Touch(&slots[i], times(i)); slots[i].Get(&k, 2) == nil {
					c.Put(&slots[i], entry("v", k.Begin(1)), 1)
				}
			}
			time.Sleep(time.Second)
		}
		// Ristretto samples its victims, so it finds the last few cold slots slowly.
		requireHeld := func(want func(i int) bool) {
			var wanted int
			for i := range slots {
				if want(i) && slots[i].Get(&k, 2) != nil {
					wanted++
				}
			}
			t.Logf("%d of the %d most-read slots are held", wanted, 2*each)
			require.Greater(t, wanted, 2*each*85/100)
			require.EqualValues(t, 2*each, c.Stats().Entries)
		}
		for range 3 {
			round(func(i int) int { return []int{1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 11, 12}[i%levels] })
		}
		requireHeld(func(i int) bool { return i%levels >= 10 })

		for range 15 { // demand moves on, to slots that are read far less than those were
			round(func(i int) int { return max(2-i%levels, 0) })
		}
		requireHeld(func(i int) bool { return i%levels < 2 })
	})
}

func TestSlotsInEqualDemandDoNotTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k Key
		var first, second Slot[string]
		c := newCache(t, 1)
		require.True(t, c.Put(&first, entry("v", k.Begin(1)), 1))
		for range 30 {
			c.Touch(&first, 3)
			time.Sleep(time.Second / 2)
			c.Touch(&second, 3)
			require.False(t, c.Put(&second, entry("v", k.Begin(1)), 1))
			time.Sleep(time.Second / 2)
		}
	})
}

func TestARefusedPutEvictsNothing(t *testing.T) {
	var k Key
	var cold, hot, big Slot[string]
	c := newCache(t, 100)
	c.Touch(&hot, 100)
	c.Touch(&big, 2)
	for _, s := range []*Slot[string]{&cold, &hot, &big} {
		require.True(t, c.Put(s, entry("v", k.Begin(1)), 30))
	}
	assert.False(t, c.Put(&big, entry("grown", k.Begin(2)), 80))
	assert.Nil(t, big.Get(&k, 3), "the older value is gone too")
	assert.NotNil(t, cold.Get(&k, 3))
	assert.Equal(t, Stats{Bytes: 60, Entries: 2, Evictions: 1}, c.Stats())
}

func TestWithoutTouchesANewEntryGetsRoom(t *testing.T) {
	var k Key
	c, slots := newCache(t, 3), make([]Slot[string], 5)
	for i := range slots {
		require.True(t, c.Put(&slots[i], entry("v", k.Begin(1)), 1))
		assert.NotNil(t, slots[i].Get(&k, 2))
	}
	assert.Equal(t, Stats{Bytes: 3, Entries: 3, Evictions: 2}, c.Stats())
}
