package followers

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
)

// missing is the PTTL of a key that does not exist.
const missing = -2

// life is what a PTTL says of a key. The zero life is too old for any read.
type life struct {
	asOf    time.Duration
	exists  bool
	expires bool
	until   time.Duration
}

func newTTLCmd(ctx context.Context, key string) *redis.IntCmd {
	return redis.NewIntCmd(ctx, "pttl", key)
}

func lifeOf(asOf time.Duration, pttl int64) life {
	l := life{asOf: asOf, exists: pttl != missing, expires: pttl >= 0, until: asOf + clock.Forever}
	if l.expires {
		l.until = asOf + time.Duration(min(pttl, clock.Forever.Milliseconds()))*time.Millisecond
	}
	return l
}

// within returns what holds by both accounts.
func (l life) within(other life) life {
	if l.exists != other.exists {
		return life{}
	}
	return life{asOf: min(l.asOf, other.asOf), exists: l.exists, expires: l.expires || other.expires, until: min(l.until, other.until)}
}

// confirm holds a follower's account of a key against the primary's, where an
// offset is not enough:
//
//   - A follower expires keys by its own clock, and Redis 6 starts a TTL anew there.
//     So it may keep a key too long, or hide one whose TTL the primary has renewed.
//   - A cluster's follower hears late that a slot has moved, and never that it is
//     moving. It takes a key that has left for missing.
func (a *attempt) confirm(told life) life {
	doubtful := a.primary.set.cluster || !told.exists || told.expires
	if a.key.doubtful.Load() != doubtful {
		a.key.doubtful.Store(doubtful)
	}
	if !doubtful {
		return told
	}
	a.await(a.renewLife())
	if known := a.key.life.Load(); known != nil {
		return told.within(*known)
	}
	return life{}
}

func (a *attempt) renewLife() <-chan struct{} {
	p, k, name := a.primary, a.key, a.Key
	return k.poll.renew(a.need, func(sent time.Duration) time.Duration {
		cmd := newTTLCmd(p.set.site.Context(), name)
		if err := p.set.ask(p.node, cmd); err != nil {
			k.life.Store(nil)
			if redis.IsPermissionError(err) {
				p.warn(&p.warned, p.set.site.Topology.Addr(p.node), "not reading from followers: their primary denies PTTL", err)
			}
		} else {
			k.life.Store(new(lifeOf(sent, cmd.Val())))
		}
		return 0
	})
}
