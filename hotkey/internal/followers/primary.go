package followers

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/detour"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
)

const (
	maxSamples = 64
	// pause is how long a question or a read that was in vain is not repeated.
	pause = time.Second
)

var errNoOffset = errors.New("INFO shows no primary with a replication offset")

// primary is what is known of one node's replication.
type primary struct {
	set      *Set
	node     *redis.Client
	poll     poll
	view     atomic.Pointer[view]
	wantedAt atomic.Int64
	warned   atomic.Bool

	mu        sync.Mutex
	followers map[string]*follower // nil once closed
}

// view never changes.
type view struct {
	id        string
	samples   []sample // oldest first
	followers []*follower
	obstacle  obstacle.Obstacle // why it has no followers
}

// sample says that all which the primary had done at that time lies within offset.
type sample struct {
	at     time.Duration
	offset int64
}

// asOf returns the latest time at which the primary had nothing that a follower
// at p lacks, or 0.
func (v *view) asOf(p position) time.Duration {
	for _, s := range slices.Backward(v.samples) {
		if p.id == v.id && p.offset >= s.offset {
			return s.at
		}
	}
	return 0
}

// newest returns the time of the latest sample, or 0.
func (v *view) newest() time.Duration {
	if len(v.samples) == 0 {
		return 0
	}
	return v.samples[len(v.samples)-1].at
}

func (p *primary) renew(n need) <-chan struct{} {
	if int64(n.now-pause) > p.wantedAt.Load() {
		p.wantedAt.Store(int64(n.now))
	}
	return p.poll.renew(n, p.sample)
}

func (p *primary) sample(sent time.Duration) (rest time.Duration) {
	cmd := newInfoCmd(p.set.site.Context())
	err := p.set.ask(p.node, cmd)
	var reply info
	if err == nil {
		reply = info(cmd.Val())
	}
	at := reply.position()
	switch {
	case !detour.Answered(err) && p.view.Load().id != "":
		return pause // the samples still hold, for their time
	case err != nil || at.id == "" || reply.field("role") != "master":
		p.warn(&p.warned, p.set.site.Topology.Addr(p.node), "not reading from followers: their primary does not tell its offset", cmp.Or(err, errNoOffset))
		p.view.Store(&view{obstacle: obstacle.NoOffset})
		if p.keep(nil); redis.IsPermissionError(err) {
			return maxInterval
		}
		return pause
	}

	next := &view{id: at.id, followers: p.keep(reply.followers())}
	if old := p.view.Load(); old.id == at.id {
		next.samples = slices.DeleteFunc(slices.Clone(old.samples[max(len(old.samples)-maxSamples+1, 0):]),
			func(s sample) bool { return s.offset >= at.offset })
	}
	next.samples = append(next.samples, sample{sent, at.offset})
	if len(next.followers) == 0 {
		next.obstacle, rest = obstacle.NoFollowers, pause
	}
	p.view.Store(next)
	return rest
}

// keep returns the followers at those addresses, and closes all others.
func (p *primary) keep(addrs []string) []*follower {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, addr := range addrs {
		if p.followers != nil && p.followers[addr] == nil {
			p.followers[addr] = p.follower(addr)
		}
	}
	for addr, f := range p.followers {
		if !slices.Contains(addrs, addr) {
			f.close()
			delete(p.followers, addr)
		}
	}
	return slices.Collect(maps.Values(p.followers))
}

func (p *primary) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.followers {
		f.close()
	}
	p.followers = nil
}
