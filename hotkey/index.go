package hotkey

import (
	"math/bits"
	"sync/atomic"
)

// recordIndex holds records in hash chains. Readers take no lock; writers must
// exclude each other.
type recordIndex struct {
	chains []atomic.Pointer[record]
	// occupied has a bit for each chain. It stays in a core's cache where the
	// chains would not, and answers for most cold keys.
	occupied []atomic.Uint64
}

func newRecordIndex(records int) recordIndex {
	chains := max(2<<bits.Len(uint(records-1)), 64)
	return recordIndex{make([]atomic.Pointer[record], chains), make([]atomic.Uint64, chains/64)}
}

func (x *recordIndex) position(hash uint64) uint64 { return hash & uint64(len(x.chains)-1) }

// find returns nil if the key has no record.
func (x *recordIndex) find(key string, hash uint64) *record {
	i := x.position(hash)
	if x.occupied[i/64].Load()&(1<<(i%64)) == 0 {
		return nil
	}
	rec := x.chains[i].Load()
	for rec != nil && !rec.is(key, hash) {
		rec = rec.next.Load()
	}
	return rec
}

func (x *recordIndex) link(rec *record) {
	i := x.position(rec.hash)
	x.occupied[i/64].Or(1 << (i % 64))
	rec.next.Store(x.chains[i].Load())
	x.chains[i].Store(rec)
}

// unlink leaves rec.next alone, for a reader that stands on rec.
func (x *recordIndex) unlink(rec *record) {
	i := x.position(rec.hash)
	link := &x.chains[i]
	for link.Load() != rec {
		link = &link.Load().next
	}
	link.Store(rec.next.Load())
	if x.chains[i].Load() == nil {
		x.occupied[i/64].And(^(uint64(1) << (i % 64)))
	}
}
