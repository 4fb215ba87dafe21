package hotkey

import (
	"hash/maphash"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/command"
)

// prefetcher overlaps the cache misses of many cold keys, which are most of
// what counting them costs.
type prefetcher struct {
	detector *detector
	hashes   [32]uint64
	n        int
	anyKnown bool
}

func (p *prefetcher) add(key string) {
	p.hashes[p.n] = maphash.String(p.detector.seed, key)
	if p.n++; p.n == len(p.hashes) {
		p.flush()
	}
}

func (p *prefetcher) flush() {
	for _, hash := range p.hashes[:p.n] {
		p.detector.sketch.Prefetch(hash)
		if p.detector.index.first(hash) != nil {
			p.anyKnown = true
		}
	}
	p.n = 0
}

// prefetchKeys reports false if none of the request's keys has a record.
func (d *detector) prefetchKeys(r *request) (anyKnown bool) {
	p := prefetcher{detector: d}
	for i := range r.keys.Len() {
		p.add(r.key(i))
	}
	p.flush()
	return p.anyKnown
}

// prefetchPipeline guesses that each command's key comes first.
func (d *detector) prefetchPipeline(cmds []redis.Cmder) {
	p := prefetcher{detector: d}
	for _, cmd := range cmds {
		if args := cmd.Args(); len(args) > 1 {
			if key, _ := command.Plain(args[1]); len(key) <= maxKeyBytes {
				p.add(key)
			}
		}
	}
	p.flush()
}
