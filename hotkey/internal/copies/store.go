// Package copies keeps short-lived copies of a hot key's replies on other shards.
// Users know them as suffix replicas; in the code, a replica is one of Redis's.
//
// Readers fill the copies. One takes a lease before it reads the key, and the
// copy's deadline counts from the lease. So a copy is never more than MaxStale
// behind, whoever writes the key.
package copies

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/detour"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// MaxBytes is the size of the largest copy.
	MaxBytes = 256 << 10

	fillTimeout   = 5 * time.Second
	pause         = time.Second
	tooLargePause = 10 * time.Second
	// One untimed read in so many asks for the TTL, to renew a copy before it expires.
	timedOneIn = 16
)

var errNoAnswer = errors.New("the shard has not answered in time")

// Read is one kind of read of one key.
type Read struct {
	Key       string
	Signature string
	Template  *reply.Template
	MaxStale  time.Duration
	Copies    int
}

// Origin reads the key itself, and returns its TTL as of no earlier than the call.
type Origin func() (r reply.Reply, ttl time.Duration, err error)

// Copy is what a copy or a follower held. The durations count from before it was asked for.
type Copy struct {
	Reply reply.Reply
	// Fresh is the rest of its MaxStale, and TTL that of the key's life.
	Fresh, TTL time.Duration
}

// Store reads and fills copies. It is safe for concurrent use.
type Store struct {
	site     *attach.Site
	failures atomic.Int64

	mu     sync.Mutex
	shards map[string]*shard
}

// New returns a Store for the site's shards.
func New(site *attach.Site) *Store { return &Store{site: site, shards: map[string]*shard{}} }

// Failures counts the commands on copies that failed.
func (s *Store) Failures() int64 { return s.failures.Load() }

// Get returns a copy, or nil if the caller is to read the key itself: because
// that is its share, or for any failure. It fills copies in the background. The
// durations of the Copy are set only if timed is.
func (s *Store) Get(ctx context.Context, p *Placement, r Read, timed bool, origin Origin) *Copy {
	at := s.pick(p, r, clock.Now())
	if at == nil {
		return nil
	}
	timed = timed || mathrand.IntN(timedOneIn) == 0
	found, err := at.read(ctx, r.Template, timed)
	s.note(at, err)
	aging := found != nil && timed && found.Fresh <= r.MaxStale/2
	if (errors.Is(err, redis.Nil) || aging) && !at.filling.Swap(true) {
		go func() {
			defer at.filling.Store(false)
			ctx, cancel := context.WithTimeout(s.site.Context(), fillTimeout)
			defer cancel()
			s.note(at, at.fill(ctx, r, origin))
		}()
	}
	return found
}

func (at *spot) read(ctx context.Context, template *reply.Template, timed bool) (*Copy, error) {
	var content string
	var found Copy
	var err error
	if timed {
		content, found.Fresh, err = at.timedGet(ctx)
	} else {
		content, err = at.get(ctx)
	}
	if err != nil {
		return nil, err
	}
	if found.Reply, found.TTL, err = decode(content, template); err != nil {
		return nil, err
	}
	found.TTL += found.Fresh
	return &found, nil
}

func (at *spot) get(ctx context.Context) (string, error) {
	cmd := redis.NewStringCmd(ctx, "get", at.name)
	if !at.route.Send(ctx, cmd) {
		return "", errNoAnswer
	}
	return cmd.Result()
}

func (at *spot) timedGet(ctx context.Context) (content string, ttl time.Duration, err error) {
	cmd := redis.NewCmd(ctx, "eval", timedGetScript, 1, at.name)
	if !at.route.Send(ctx, cmd) {
		return "", 0, errNoAnswer
	}
	both, err := cmd.Slice()
	if err != nil {
		return "", 0, err
	}
	content, exists := both[0].(string)
	if !exists {
		return "", 0, redis.Nil
	}
	millis, _ := both[1].(int64)
	return content, time.Duration(millis) * time.Millisecond, nil
}

func (at *spot) fill(ctx context.Context, r Read, origin Origin) error {
	keys := []string{at.name}
	lease, err := leaseScript.Run(ctx, at.client, keys, rand.Text(), r.MaxStale.Milliseconds()).StringSlice()
	if err != nil {
		return err
	}
	value, ttl, err := origin()
	if err != nil {
		at.pausedUntil.Store(int64(clock.Now() + pause))
		return nil
	}
	life, slack := min(r.MaxStale, ttl), clock.Forever
	if ttl < clock.Forever {
		slack = ttl - life
	}
	content, err := encode(&value, slack)
	if err != nil || len(content) > MaxBytes {
		at.pausedUntil.Store(int64(clock.Now() + tooLargePause))
		return nil
	}
	return fillScript.Run(ctx, at.client, keys, lease[0], lease[1], life.Milliseconds(), content).Err()
}

// note rests a copy that its shard refuses, and a whole shard that does not answer.
func (s *Store) note(at *spot, err error) {
	switch {
	case err == nil || errors.Is(err, redis.Nil) || errors.Is(err, errNoAnswer):
	case detour.Answered(err) || errors.Is(err, errForeign):
		s.failures.Add(1)
		at.pausedUntil.Store(int64(clock.Now() + pause))
		if _, moved := redis.IsMovedError(err); moved {
			s.site.Topology.Reload(s.site.Context())
		}
	default:
		at.route.Fail(err)
	}
}

func (s *Store) shardFailed(error) {
	s.failures.Add(1)
	s.site.Topology.Reload(s.site.Context())
}
