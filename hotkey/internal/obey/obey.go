// Package obey follows the rules and pins that are published for a fleet.
//
// A bulletin has identical copies, spread over the shards. A process reads the
// first line of one after another, and the rest only if that line is new. So no
// copy is hot, and one that is lost, stale or on a hung shard costs one poll.
package obey

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
)

const (
	pollInterval = 300 * time.Millisecond
	// stride leads through all copies, each nearly half the slots from the last.
	stride = 7
)

// Config has no defaults.
type Config struct {
	Fleet string
	Site  *attach.Site
	// Apply puts a bulletin in force in place of the last. It returns what of it
	// does not fit the process, in words that name no key.
	Apply func(fleetdata.Bulletin) error
}

// follower belongs to the goroutine of Run.
type follower struct {
	Config
	answers  chan answer
	receipts *receipts

	held fleetdata.Bulletin
	// lacking marks the copies that were without it since one last had it.
	lacking [fleetdata.Partitions]bool
	// refused is the first line of each copy that could not be used.
	refused   [fleetdata.Partitions]string
	declined  int64  // the Serial of one such that came after the one held
	complaint string // the last that was logged
	busy      [fleetdata.Partitions]bool
	last      int
}

// answer is what a copy holds.
type answer struct {
	partition int
	head      string
	bulletin  fleetdata.Bulletin // if it was newer than the one held
	unusable  error
	err       error
}

// Run follows the fleet until the Site is closed. Site.Own must be known.
func Run(cfg Config) {
	ctx := cfg.Site.Context()
	f := &follower{Config: cfg, answers: make(chan answer, fleetdata.Partitions), last: rand.IntN(fleetdata.Partitions)}
	f.receipts = newReceipts(cfg)
	go f.receipts.run(ctx)
	polls := time.Tick(pollInterval)
	for f.poll(ctx); ; {
		select {
		case <-polls:
			f.poll(ctx)
		case a := <-f.answers:
			f.hear(ctx, a)
		case <-time.After(f.nextLapse() - clock.Now()):
			f.lapse()
		case <-ctx.Done():
			return
		}
	}
}

// nextLapse leaves out the pins, which end by themselves.
func (f *follower) nextLapse() time.Duration {
	switch {
	case len(f.held.Rules) > 0:
		return f.held.RulesUntil
	case f.held.Serial != 0:
		return f.held.Until
	}
	return clock.Forever
}

func (f *follower) lapse() {
	if len(f.held.Rules) > 0 {
		f.Site.Log(slog.LevelInfo, "the published rules have lapsed")
	}
	f.hold(f.held)
}

// lane has one poll in flight at most. A single server has two lanes, so that
// polls take little of the pool while it hangs.
func (f *follower) lane(partition int) *bool {
	if !f.Site.Topology.Sharded() {
		partition %= 2
	}
	return &f.busy[partition]
}

func (f *follower) poll(ctx context.Context) {
	for range fleetdata.Partitions {
		f.last = (f.last + stride) % fleetdata.Partitions
		if busy := f.lane(f.last); !*busy {
			*busy = true
			partition, held, refused := f.last, f.held.Serial, f.refused[f.last]
			go func() { f.answers <- f.read(ctx, partition, held, refused) }()
			return
		}
	}
}

// read may run on any goroutine. GETRANGE bounds what a huge value costs.
func (f *follower) read(ctx context.Context, partition int, held int64, refused string) answer {
	a, key := answer{partition: partition}, fleetdata.BulletinKey(f.Fleet, partition)
	first := func(bytes int) (string, error) {
		cmd := redis.NewStringCmd(ctx, "getrange", key, 0, bytes-1)
		err := f.Site.Send(ctx, cmd)
		if redis.HasErrorPrefix(err, "WRONGTYPE") {
			return "WRONGTYPE", nil
		} else if errors.Is(err, redis.Nil) {
			err = nil
		}
		return cmd.Val(), err
	}
	a.head, a.err = first(fleetdata.HeadBytes)
	switch serial := fleetdata.SerialOf(a.head); {
	case a.err != nil || a.head == "" || a.head == refused:
		return a
	case serial == 0:
		a.unusable = fleetdata.ErrMalformed
		return a
	case serial <= held:
		return a
	}
	value, err := first(fleetdata.MaxBytes + 1)
	askedAt, ttl := clock.Now(), redis.NewIntCmd(ctx, "pttl", key)
	if a.err = errors.Join(err, f.Site.Send(ctx, ttl)); a.err == nil && value != "" {
		a.bulletin, a.unusable = fleetdata.Decode(value, ttl.Val(), askedAt)
	}
	return a
}

func (f *follower) hear(ctx context.Context, a answer) {
	*f.lane(a.partition) = false
	serial := fleetdata.SerialOf(a.head)
	if a.unusable != nil {
		f.refused[a.partition] = a.head
		f.complain("cannot use what is published for the fleet", a.unusable)
		if serial > f.held.Serial {
			f.declined = serial
			f.receipts.give(serial, fleetdata.Refused)
		}
	}
	switch {
	case redis.IsPermissionError(a.err):
		f.complain("cannot read what is published for the fleet", a.err)
	case a.err != nil: // what is held stays until it lapses
	case a.bulletin.At(clock.Now()).Serial > f.held.Serial:
		f.declined, f.complaint = 0, ""
		f.hold(a.bulletin)
		f.Site.Log(slog.LevelInfo, "following what is published for the fleet", "serial", a.bulletin.Serial,
			"rules", len(f.held.Rules), "pins", len(f.held.Pins))
	case f.held.Serial == 0:
	case serial == f.held.Serial:
		clear(f.lacking[:])
	case !f.lacking[a.partition]:
		if f.lacking[a.partition] = true; slices.Contains(f.lacking[:], false) {
			f.poll(ctx)
			return
		}
		f.Site.Log(slog.LevelWarn, "what was published for the fleet is gone; only the process's own rules apply")
		f.hold(fleetdata.Bulletin{})
	}
}

func (f *follower) hold(b fleetdata.Bulletin) {
	f.held = b.At(clock.Now())
	clear(f.lacking[:])
	outcome := fleetdata.Taken
	if err := f.Apply(f.held); err != nil {
		outcome = fleetdata.Partly
		f.Site.Log(slog.LevelWarn, "some of what is published does not fit this process", "error", err)
	}
	if f.declined == 0 {
		f.receipts.give(f.held.Serial, outcome)
	}
}

func (f *follower) complain(message string, cause error) {
	if f.complaint != message {
		f.complaint = message
		f.Site.Log(slog.LevelWarn, message, "error", cause)
	}
}
