// Package stripe counts from many cores without sharing a cache line.
package stripe

import (
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
)

// Counter adds up events and their bytes. The zero value is ready, and takes
// three words until two cores collide on it.
type Counter struct {
	base    cell
	stripes atomic.Pointer[[]paddedCell]
}

type cell struct{ events, bytes atomic.Int64 }

type paddedCell struct {
	cell
	_ [48]byte
}

// tokens gives each processor a stripe number that it keeps, since a sync.Pool
// hands a processor back what it put in.
var tokens = sync.Pool{New: func() any { return new(uint32) }}

// tryAdd fails if another core is using the cell.
func (c *cell) tryAdd(events, bytes int64) bool {
	if events == 0 {
		old := c.bytes.Load()
		return c.bytes.CompareAndSwap(old, old+bytes)
	}
	old := c.events.Load()
	if !c.events.CompareAndSwap(old, old+events) {
		return false
	}
	if bytes != 0 {
		c.bytes.Add(bytes)
	}
	return true
}

// Add counts events that moved that many bytes.
func (c *Counter) Add(events, bytes int) {
	stripes := c.stripes.Load()
	if stripes == nil {
		if c.base.tryAdd(int64(events), int64(bytes)) {
			return
		}
		spread := make([]paddedCell, 2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1)))
		c.stripes.CompareAndSwap(nil, &spread)
		stripes = c.stripes.Load()
	}
	token := tokens.Get().(*uint32)
	for !(*stripes)[*token&uint32(len(*stripes)-1)].tryAdd(int64(events), int64(bytes)) {
		*token = rand.Uint32()
	}
	tokens.Put(token)
}

// Total returns the sums so far.
func (c *Counter) Total() (events, bytes int64) {
	events, bytes = c.base.events.Load(), c.base.bytes.Load()
	if stripes := c.stripes.Load(); stripes != nil {
		for i := range *stripes {
			events += (*stripes)[i].events.Load()
			bytes += (*stripes)[i].bytes.Load()
		}
	}
	return events, bytes
}

// Events returns the first sum of Total.
func (c *Counter) Events() int64 {
	events, _ := c.Total()
	return events
}
