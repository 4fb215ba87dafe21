package sketch

import (
	"math/bits"
	"sync/atomic"
)

// Index holds a value for each of the few keys that a Table finds frequent, and
// is quick to miss for all others. Find takes no lock and is safe beside any
// other call. Calls of Add and Remove must exclude each other.
type Index[T any] struct {
	chains []atomic.Pointer[node[T]]
	// occupied has a bit for each chain. It stays in a core's cache where the
	// chains would not.
	occupied []atomic.Uint64
}

type node[T any] struct {
	hash  uint64
	key   string
	next  atomic.Pointer[node[T]]
	value T
}

// NewIndex returns an empty Index that is fastest with up to that many keys.
func NewIndex[T any](keys int) Index[T] {
	chains := 2 << bits.Len(uint(max(keys, 32)-1))
	return Index[T]{make([]atomic.Pointer[node[T]], chains), make([]atomic.Uint64, chains/64)}
}

// Find returns the value that was added with this hash and key, or nil.
func (x *Index[T]) Find(hash uint64, key string) *T {
	if i := hash & uint64(len(x.chains)-1); x.occupied[i/64].Load()&(1<<(i%64)) != 0 {
		for n := x.chains[i].Load(); n != nil; n = n.next.Load() {
			if n.hash == hash && n.key == key {
				return &n.value
			}
		}
	}
	return nil
}

// Add keeps key, which must be new, and returns its value. fill sets the value
// up before Find can return it.
func (x *Index[T]) Add(hash uint64, key string, fill func(*T)) *T {
	i, n := hash&uint64(len(x.chains)-1), &node[T]{hash: hash, key: key}
	fill(&n.value)
	x.occupied[i/64].Or(1 << (i % 64))
	n.next.Store(x.chains[i].Load())
	x.chains[i].Store(n)
	return &n.value
}

// Remove takes out a value that is in the Index under that hash.
func (x *Index[T]) Remove(hash uint64, value *T) {
	i := hash & uint64(len(x.chains)-1)
	link := &x.chains[i]
	for &link.Load().value != value {
		link = &link.Load().next
	}
	link.Store(link.Load().next.Load()) // the node keeps its link, for a reader that stands on it
	if x.chains[i].Load() == nil {
		x.occupied[i/64].And(^(uint64(1) << (i % 64)))
	}
}
