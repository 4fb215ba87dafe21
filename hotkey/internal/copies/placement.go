package copies

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/detour"
)

const (
	// Salts to try. With 65 shards, about 300 are enough to hit them all.
	maxSalts = 512
	// How often a placement is worked out anew, to follow resharding.
	placementLife = time.Second
)

// Placement remembers where the copies of one Read are. The zero value is
// ready, and safe for concurrent use.
type Placement struct {
	current  atomic.Pointer[layout]
	renewing atomic.Bool
}

type layout struct {
	read   Read
	copies []*spot
	until  time.Duration
}

// spot is one copy's name and shard.
type spot struct {
	*shard
	name        string
	pausedUntil atomic.Int64
	filling     atomic.Bool
}

// shard is shared by all copies on a node.
type shard struct {
	node   *redis.Client
	route  *detour.Route // for reads
	client *redis.Client // for fills: node, with little patience
}

func (at *spot) usable(now time.Duration) bool {
	return int64(now) >= at.pausedUntil.Load() && !at.route.Resting(now)
}

// pick draws among the copies and the key itself, for which it returns nil.
func (s *Store) pick(p *Placement, r Read, now time.Duration) *spot {
	l := p.current.Load()
	if (l == nil || l.read != r || now >= l.until) && !p.renewing.Swap(true) {
		l = s.place(r, l, now)
		p.current.Store(l)
		p.renewing.Store(false)
	}
	if l == nil || l.read != r {
		return nil
	}
	// A second draw spreads an unusable copy's share, which the key would get otherwise.
	for range 2 {
		i := rand.IntN(len(l.copies) + 1)
		if i == len(l.copies) {
			break
		}
		if l.copies[i].usable(now) {
			return l.copies[i]
		}
	}
	return nil
}

// place takes the first salts that each lead to a further shard. Processes that
// see the same topology thus agree on the names.
func (s *Store) place(r Read, old *layout, now time.Duration) *layout {
	l := &layout{read: r, until: now + placementLife}
	home, err := s.site.Topology.Primary(s.site.Context(), r.Key)
	if err != nil {
		return l
	}
	taken := map[*redis.Client]bool{home: true}
	tail := suffix(r, s.site.Topology.Protocol())
	// Stop once so many salts in a row have failed that there is hardly another shard.
	for salt, misses := 0, 0; salt < maxSalts && len(l.copies) < r.Copies && misses < 12*len(taken); salt++ {
		name := copyName(r.Key, tail, salt)
		node, err := s.site.Topology.Primary(s.site.Context(), name)
		if misses++; err != nil || taken[node] {
			continue
		}
		taken[node], misses = true, 0
		l.copies = append(l.copies, s.spotAt(name, node, old))
	}
	return l
}

func (s *Store) spotAt(name string, node *redis.Client, old *layout) *spot {
	if old != nil {
		for _, known := range old.copies {
			if known.name == name && known.node == node {
				return known
			}
		}
	}
	queue := s.site.Queue(node)
	s.mu.Lock()
	defer s.mu.Unlock()
	addr := node.Options().Addr
	if known := s.shards[addr]; known == nil || known.node != node {
		s.shards[addr] = &shard{node: node, route: detour.New(queue, s.shardFailed), client: node.WithTimeout(detour.Patience)}
	}
	return &spot{shard: s.shards[addr], name: name}
}
