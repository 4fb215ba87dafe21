package localcache

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newCache(t *testing.T, bytes int64) *Cache[string] {
	t.Helper()
	c, err := New[string](bytes, 100)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func entry(value string, ticket Ticket) *Entry[string] {
	return &Entry[string]{Value: value, Ticket: ticket, FreshUntil: time.Second, StaleUntil: 2 * time.Second}
}

func TestDeadlines(t *testing.T) {
	var k Key
	var s Slot[string]
	require.True(t, newCache(t, 100).Put(&s, entry("v", k.Begin(1)), 1))
	assert.Equal(t, "v", s.Get(&k, time.Second-1).Value)
	assert.Nil(t, s.Get(&k, time.Second))
	assert.NotNil(t, s.Stale(&k, 2*time.Second-1))
	assert.Nil(t, s.Stale(&k, 2*time.Second))
}

func TestInvalidationWinsOverAFillInFlight(t *testing.T) {
	var k Key
	var s Slot[string]
	c := newCache(t, 100)
	slow := k.Begin(1)
	k.Invalidate()
	c.Put(&s, entry("old", slow), 1)
	assert.Nil(t, s.Get(&k, 2))
	assert.Nil(t, s.Stale(&k, 2))

	c.Put(&s, entry("new", k.Begin(3)), 1)
	c.Put(&s, entry("old", slow), 1)
	assert.Equal(t, "new", s.Get(&k, 4).Value)
}

func TestDoubtLeavesOnlyStale(t *testing.T) {
	var k Key
	var s Slot[string]
	newCache(t, 100).Put(&s, entry("v", k.Begin(1)), 1)
	k.Doubt()
	assert.Nil(t, s.Get(&k, 2))
	assert.NotNil(t, s.Stale(&k, 2))
}

func TestChangesTakeEffectOnceAnInterval(t *testing.T) {
	var k Key
	var s Slot[string]
	c := newCache(t, 100)
	c.Put(&s, entry("first", k.Begin(1)), 1)
	k.Changed(10, 50)
	assert.Nil(t, s.Get(&k, 10), "the first change is not postponed")

	c.Put(&s, entry("second", k.Begin(11)), 1)
	k.Changed(12, 50)
	k.Changed(13, 50)
	assert.NotNil(t, s.Get(&k, 59))
	assert.Nil(t, s.Stale(&k, 59), "it is known to have changed")
	assert.Nil(t, s.Get(&k, 60))

	ticket := k.Begin(61)
	assert.Nil(t, s.Get(&k, 59), "a reader with an older clock reading")
	c.Put(&s, entry("third", ticket), 1)
	assert.Equal(t, "third", s.Get(&k, 500).Value)
}

func TestBudgetHoldsWhenEntriesGrow(t *testing.T) {
	var k Key
	c := newCache(t, 10_000)
	slots := make([]Slot[string], 50)
	for _, size := range []int64{128, 1024} {
		for i := range slots {
			c.Put(&slots[i], entry("v", k.Begin(1)), size)
		}
		var held int64
		for i := range slots {
			if slots[i].Get(&k, 2) != nil {
				held += slots[i].bytes
			}
		}
		assert.Equal(t, held, c.Stats().Bytes)
		assert.LessOrEqual(t, held, int64(10_000))
		assert.Greater(t, held, int64(5_000))
	}
	assert.Positive(t, c.Stats().Evictions)
	assert.False(t, c.Put(new(Slot[string]), entry("huge", k.Begin(1)), 10_001))
	for i := range slots {
		c.Drop(&slots[i])
	}
	assert.Zero(t, c.Stats().Bytes)
	assert.Zero(t, c.Stats().Entries)
}

func TestCloseMayOverlapPuts(t *testing.T) {
	var k Key
	c := newCache(t, 1000)
	slots := make([]Slot[string], 8)
	var users sync.WaitGroup
	for i := range slots {
		users.Go(func() {
			for size := range int64(200) {
				c.Put(&slots[i], entry("v", k.Begin(1)), size)
				c.Touch(&slots[i], 1)
				if i == 0 && size == 100 {
					c.Close()
				}
			}
		})
	}
	users.Wait()
	for i := range slots {
		assert.Nil(t, slots[i].Get(&k, 2))
	}
	assert.Zero(t, c.Stats().Bytes)
}
