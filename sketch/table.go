package sketch

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
)

const (
	cellsPerBucket = 8
	bucketBytes    = 4 * cellsPerBucket
	maxBytes       = 1 << 30
)

type bucket [cellsPerBucket]atomic.Uint32

// Table is the counter table of a HeavyKeeper, for callers that hash keys
// themselves and need no ranking. Frequent hashes keep a cell and rare ones
// wear each other out, so a count errs on the low side, unless two hashes share
// a bucket and a 17-bit fingerprint.
//
// All methods are safe for concurrent use, take no lock and do not allocate.
type Table struct {
	buckets []bucket
	// A rival of weight n takes one off a count c with probability
	// n/(c×resistance). The paper's exponential decay would make the early
	// keys of a long stream permanent.
	resistance float32
}

// NewTable returns a table of at most that many bytes, from 32 B to 1 GiB. It
// admits newcomers readily, which suits a table that is halved often.
func NewTable(bytes int) (*Table, error) {
	if bytes < bucketBytes || bytes > maxBytes {
		return nil, fmt.Errorf("sketch: Bytes must be from %d to %d, not %d", bucketBytes, maxBytes, bytes)
	}
	return &Table{buckets: make([]bucket, bytes/bucketBytes), resistance: 0.25}, nil
}

func (t *Table) bucket(hash uint64) *bucket {
	return &t.buckets[uint64(uint32(hash))*uint64(len(t.buckets))>>32]
}

// pick returns the cell with the fingerprint, or else the one with the lowest
// count. The hash breaks ties, or every newcomer would evict the one before it.
// It is unrolled and free of branches, since no outcome can be predicted.
func (b *bucket) pick(hash uint64) *atomic.Uint32 {
	fingerprint, turn := fingerprintOf(hash), uint32(hash)%cellsPerBucket
	rank := func(i uint32) uint32 {
		cell := b[i].Load()
		order := (cell&countMask + 1) * cellsPerBucket
		if cell^fingerprint <= countMask {
			order = 0
		}
		return order | (i ^ turn)
	}
	best := min(min(rank(0), rank(1)), min(rank(2), rank(3)), min(min(rank(4), rank(5)), min(rank(6), rank(7))))
	return &b[(best^turn)%cellsPerBucket]
}

// Add counts n occurrences of a well-mixed hash. It returns the new count, or
// 0 if the hash has won no cell. Counts are exact below 4,096, within about 1%
// above, and stop at 67 million.
func (t *Table) Add(hash uint64, n uint32) uint32 {
	b, fingerprint := t.bucket(hash), fingerprintOf(hash)
	for {
		slot := b.pick(hash)
		cell := slot.Load()
		held := countOf(cell)
		var next, count uint32
		switch {
		case cell^fingerprint <= countMask:
			next = withCount(cell, uint64(held)+uint64(n))
			count = countOf(next)
		case t.withstands(held, n):
			return 0
		case n >= held:
			next = withCount(fingerprint, uint64(n))
			count = countOf(next)
		default:
			next = withCount(cell, uint64(held-n))
		}
		if slot.CompareAndSwap(cell, next) {
			return count
		}
	}
}

func (t *Table) withstands(held, n uint32) bool {
	strength := float32(held) * t.resistance
	return strength > float32(n) && rand.Float32()*strength >= float32(n)
}

// Prefetch draws the cells for hash into the processor's cache. Before a batch
// of Adds, it lets their cache misses overlap.
func (t *Table) Prefetch(hash uint64) { t.bucket(hash)[0].Load() }

// Forget frees the cell of hash, if it has one.
func (t *Table) Forget(hash uint64) {
	slot := t.bucket(hash).pick(hash)
	for cell := slot.Load(); cell^fingerprintOf(hash) <= countMask && !slot.CompareAndSwap(cell, 0); {
		cell = slot.Load()
	}
}

// Halve halves every count. Called at a steady pace, it makes the table forget.
func (t *Table) Halve() {
	for i := range t.buckets {
		for j := range t.buckets[i] {
			slot := &t.buckets[i][j]
			for cell := slot.Load(); cell&countMask != 0 && !slot.CompareAndSwap(cell, withCount(cell, uint64(countOf(cell)/2))); {
				cell = slot.Load()
			}
		}
	}
}
