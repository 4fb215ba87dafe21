package followers

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/detour"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
)

// takenForWrites are the commands that followers refuse, even where they only read.
var takenForWrites = []string{"sort", "bitfield", "georadius", "georadiusbymember"}

// Key is what the reads of one key share. The zero value is ready, and safe for
// concurrent use.
type Key struct {
	refusedUntil atomic.Int64
	doubtful     atomic.Bool // the latest reply needed a life
	poll         poll
	life         atomic.Pointer[life]
}

// Read is one read of a key.
type Read struct {
	Primary  *redis.Client
	Key      string
	Template *reply.Template
	MaxStale time.Duration
	// ChangedAt is the key's latest change that the reply must show.
	ChangedAt time.Duration
	// MinFresh is how much of MaxStale a fill's reply must have left. A fill waits
	// for the primary to be asked, and tries each follower. It is 0 for a caller.
	MinFresh time.Duration
}

// attempt is one call of Get.
type attempt struct {
	Read
	need
	ctx     context.Context
	key     *Key
	primary *primary
	since   time.Duration // the reply must be as of a later time
}

// Get returns a follower's reply. If the primary is to be read instead, it returns
// nil, and why if there is a lasting reason.
func (s *Set) Get(ctx context.Context, k *Key, r Read) (*copies.Copy, obstacle.Obstacle) {
	now := clock.Now()
	a := attempt{
		Read: r, need: need{now, r.MaxStale, r.ChangedAt}, ctx: ctx, key: k, primary: s.primary(r.Primary),
		since: max(r.ChangedAt, now-r.MaxStale+r.MinFresh),
	}
	switch {
	case a.primary == nil:
		return nil, obstacle.None
	case int64(now) < k.refusedUntil.Load():
		return nil, obstacle.FollowersRefuse
	}
	sampled := a.primary.renew(a.need)
	v := a.primary.view.Load()
	if len(v.followers) > 0 && k.doubtful.Load() {
		a.renewLife()
	}
	if v.obstacle == obstacle.None && v.newest() <= a.since {
		a.await(sampled)
		v = a.primary.view.Load()
	}
	if len(v.followers) == 0 || v.newest() <= a.since {
		return nil, v.obstacle
	}
	return a.fromAny(v.followers)
}

func (a *attempt) isFill() bool { return a.MinFresh > 0 }

// await has a fill wait for a poll. A caller might as well read the primary.
func (a *attempt) await(polled <-chan struct{}) {
	if a.isFill() {
		_ = clock.Await(a.ctx, polled, detour.Patience)
	}
}

func (a *attempt) fromAny(followers []*follower) (found *copies.Copy, why obstacle.Obstacle) {
	for _, i := range rand.Perm(len(followers)) {
		switch f := followers[i]; {
		case f.closed.Load() || f.route.Resting(a.now):
			why = obstacle.FollowersFail
		case f.lacks(a.since, a.now):
			why = obstacle.FollowersLag
		default:
			found, why = a.from(f)
			if !a.isFill() || why != obstacle.FollowersFail && why != obstacle.FollowersLag {
				return found, why
			}
		}
	}
	return nil, why
}

func (a *attempt) from(f *follower) (*copies.Copy, obstacle.Obstacle) {
	ctx := a.primary.set.site.Context()
	read := a.Template.Cmd(ctx)
	if slices.Contains(takenForWrites, read.Name()) {
		return nil, obstacle.FollowersRefuse
	}
	// The two TTLs show that the key has neither come nor gone around the read.
	before, after, proof := newTTLCmd(ctx, a.Key), newTTLCmd(ctx, a.Key), redis.NewIntCmd(ctx, asOfName)
	if !f.route.Send(a.ctx, before, read, after, proof) {
		return nil, obstacle.FollowersFail
	}
	asOf := time.Duration(proof.Val())
	value, ok := reply.Take(read, read.Err())
	switch {
	case proof.Err() != nil:
		f.route.Fail(proof.Err())
		return nil, obstacle.FollowersFail
	case asOf <= a.since:
		return nil, obstacle.FollowersLag
	case !ok || before.Err() != nil || after.Err() != nil:
		if after.Err() != nil { // otherwise it is the read that is wrong, as for the key's type
			f.warn(after.Err())
		}
		a.key.refusedUntil.Store(int64(clock.Now() + pause))
		return nil, obstacle.FollowersRefuse
	case (before.Val() == missing) != (after.Val() == missing):
		return nil, obstacle.None
	}
	l := a.confirm(lifeOf(asOf, before.Val()).within(lifeOf(asOf, after.Val())))
	if l.asOf <= a.since || clock.Now() >= l.until {
		return nil, obstacle.None
	}
	return &copies.Copy{Reply: value, Fresh: a.MaxStale - max(a.now-l.asOf, 0), TTL: l.until - a.now}, obstacle.None
}
