package localcache

import (
	"runtime"
	"time"

	"github.com/dgraph-io/ristretto/v2"
)

const (
	// queuedGets is the length of ristretto's queue of Gets to count.
	queuedGets = 3
	// noSlot is an id that no slot has.
	noSlot = 0
)

// policy drives ristretto in lockstep: each method returns once ristretto has
// done the work. The Cache's lock guards it.
//
// Ristretto learns of demand through Gets, but drops them at a garbage collection
// and in a burst. So they are sent one by one, and only for the slots that
// compete for room.
type policy[V any] struct {
	cache   *ristretto.Cache[uint64, *Slot[V]]
	metrics *ristretto.Metrics
	dropped uint64 // the last reading of GetsDropped

	// Ristretto's callbacks write these.
	evicted  []*Slot[V]
	rejected bool

	lastID      uint64
	forgottenID uint64        // ids up to this one are out of use
	forgetAt    time.Duration // 0 while ristretto has counted nothing
}

func newPolicy[V any](maxBytes int64, slots int) (*policy[V], error) {
	p := &policy[V]{}
	var err error
	p.cache, err = ristretto.NewCache(&ristretto.Config[uint64, *Slot[V]]{
		MaxCost: maxBytes, IgnoreInternalCost: true,
		// A counter takes about 4 bytes. Ristretto halves all after this many Gets.
		NumCounters: min(max(16*int64(slots), maxBytes/256), 1<<22),
		BufferItems: 1, // so that no Get waits in a sync.Pool
		Metrics:     true,
		OnReject:    func(*ristretto.Item[*Slot[V]]) { p.rejected = true },
		OnEvict: func(item *ristretto.Item[*Slot[V]]) {
			if item.Value != nil { // nil if a victim was sampled twice
				p.evicted = append(p.evicted, item.Value)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	// Dropped Gets are still counted without the field. With it, ristretto would
	// also keep the admission times of 100,000 keys, outside the budget.
	p.metrics, p.cache.Metrics = p.cache.Metrics, nil
	return p, nil
}

func (p *policy[V]) maxBytes() int64  { return p.cache.MaxCost() }
func (p *policy[V]) freeBytes() int64 { return p.cache.RemainingCost() }

// offer asks for room for s. There may be victims even if s is refused.
func (p *policy[V]) offer(s *Slot[V]) (victims []*Slot[V], admitted bool) {
	p.rejected = false
	p.set(s)
	p.cache.Wait()
	return p.takeEvicted(), !p.rejected
}

// restore puts back slots whose room is still free.
func (p *policy[V]) restore(slots []*Slot[V]) {
	for _, s := range slots {
		p.set(s)
	}
	if len(slots) > 0 {
		p.cache.Wait()
	}
}

func (p *policy[V]) set(s *Slot[V]) {
	for !p.cache.Set(p.id(s), s, s.bytes) { // its queue is full
		p.cache.Wait()
	}
}

func (p *policy[V]) remove(s *Slot[V]) {
	p.cache.Del(s.id)
	p.cache.Wait()
}

func (p *policy[V]) id(s *Slot[V]) uint64 {
	if s.id <= p.forgottenID {
		p.lastID++
		s.id, s.reported = p.lastID, 0
	}
	return s.id
}

// report raises ristretto's counters to the slots' demand, and tells whether any
// was too low.
func (p *policy[V]) report(age time.Duration, slots ...*Slot[V]) (raised bool) {
	for _, s := range slots {
		for id, level := p.id(s), s.demand.level(age); s.reported < level; s.reported++ {
			p.get(id)
			raised = true
		}
	}
	if !raised {
		return false
	}
	for range queuedGets + 1 { // push them through the queue, which Wait does not cover
		p.get(noSlot)
	}
	if p.forgetAt == 0 {
		p.forgetAt = age + halfLife
	}
	return true
}

func (p *policy[V]) get(id uint64) {
	for {
		p.cache.Get(id)
		dropped := p.metrics.GetsDropped()
		if dropped == p.dropped {
			return
		}
		p.dropped = dropped
		runtime.Gosched()
	}
}

// forgetOldDemand zeroes ristretto's counters once they are a halfLife old, or
// slots that have cooled would keep their room. Only Clear does that, and it
// evicts everything.
func (p *policy[V]) forgetOldDemand(age time.Duration) {
	if p.forgetAt == 0 || age < p.forgetAt {
		return
	}
	p.cache.Clear()
	p.forgottenID, p.forgetAt = p.lastID, 0
	p.restore(p.takeEvicted())
}

// close returns the slots that had room.
func (p *policy[V]) close() []*Slot[V] {
	p.cache.Close()
	return p.takeEvicted()
}

func (p *policy[V]) takeEvicted() []*Slot[V] {
	evicted := p.evicted
	p.evicted = nil
	return evicted
}
