// Package followers reads hot keys from their primaries' Redis replicas.
//
// A primary's replication offset is sampled, and each sample is dated by when it
// was asked for. A follower that has reached a sample has all that the primary had
// at that time. No clock is compared with another.
package followers

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/internal/clock"
)

// idleAfter is how long followers stay connected while no hot key wants them.
const idleAfter = time.Minute

// Set is the followers of one client's primaries. It is safe for concurrent use.
type Set struct {
	site    *attach.Site
	cluster bool
	failed  func(node *redis.Client, err error)

	mu        sync.RWMutex
	primaries map[*redis.Client]*primary // nil once closed
}

// New returns a Set, which uses the network only for Want and Get. failed hears
// of errors on primaries.
func New(site *attach.Site, failed func(node *redis.Client, err error)) *Set {
	_, cluster := site.Topology.Client().(*redis.ClusterClient)
	return &Set{site: site, cluster: cluster, failed: failed, primaries: map[*redis.Client]*primary{}}
}

// Want keeps a primary's samples current, so that a follower which lags finds an
// older one that it has reached. Call it often while a key there is hot. It does
// not wait.
func (s *Set) Want(node *redis.Client, maxStale time.Duration) {
	if p := s.primary(node); p != nil {
		p.renew(need{now: clock.Now(), maxStale: maxStale})
	}
}

// primary returns nil once the Set is closed.
func (s *Set) primary(node *redis.Client) *primary {
	s.mu.RLock()
	p := s.primaries[node]
	s.mu.RUnlock()
	if p != nil {
		return p
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.primaries != nil && s.primaries[node] == nil {
		p = &primary{set: s, node: node, followers: map[string]*follower{}}
		p.view.Store(&view{})
		p.wantedAt.Store(int64(clock.Now()))
		s.primaries[node] = p
	}
	return s.primaries[node]
}

// Sweep closes the followers that have long been idle, and returns the primaries
// of the others.
func (s *Set) Sweep(now time.Duration) []*redis.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	for node, p := range s.primaries {
		if int64(now-idleAfter) > p.wantedAt.Load() {
			p.close()
			delete(s.primaries, node)
		}
	}
	return slices.Collect(maps.Keys(s.primaries))
}

// Close closes all connections to followers.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.primaries {
		p.close()
	}
	s.primaries = nil
}
