package followers

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
	"github.com/heatsink/heatsink/hotkey/internal/detour"
	"github.com/heatsink/heatsink/internal/bulk"
	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// asOfName names a command that is never sent. Its value is the time as of
	// which the other replies of its batch hold, or 0.
	asOfName = "as-of"
	// lagPause is how long a follower is not asked for what it has just lacked.
	lagPause = 50 * time.Millisecond
)

var errPanicked = errors.New("OnConnect or the credentials provider panicked")

// follower is one Redis replica of a primary.
type follower struct {
	primary *primary
	client  *redis.Client
	route   *detour.Route
	seen    atomic.Pointer[sighting]
	closed  atomic.Bool
	warned  atomic.Bool
}

// sighting is how far a follower had come at its latest batch.
type sighting struct {
	at, asOf time.Duration
	newest   time.Duration // of the samples that it was held against
}

func (p *primary) follower(addr string) *follower {
	f := &follower{primary: p, client: p.set.clientFor(p.node, addr)}
	f.seen.Store(&sighting{})
	f.route = detour.New(batch.NewOwn(batch.Node{
		Options: f.client.Options(), Stats: f.client.PoolStats, Pipeline: f.pipeline,
		Panicked: func() { // go-redis has lost the connection, so no more are tried
			f.warn(errPanicked)
			f.close()
		},
	}), f.warn)
	return f
}

func (f *follower) close() {
	f.closed.Store(true)
	_ = f.client.Close()
}

func (f *follower) warn(err error) {
	if !f.closed.Load() {
		f.primary.warn(&f.warned, f.client.Options().Addr, "passing over a follower while it fails", err)
	}
}

// warn logs once. It keeps only the code of a server's error, whose text may
// repeat a key or a password.
func (p *primary) warn(warned *atomic.Bool, addr, message string, err error) {
	if warned.Swap(true) {
		return
	}
	cause := err.Error()
	if answer, ok := errors.AsType[redis.Error](err); ok {
		cause, _, _ = strings.Cut(answer.Error(), " ")
	}
	p.set.site.Log(slog.LevelWarn, message, "node", addr, "error", cause)
}

// lacks reports whether the follower has just been found not to be past since.
func (f *follower) lacks(since, now time.Duration) bool {
	seen := f.seen.Load()
	return now < seen.at+lagPause && seen.asOf <= since && since < seen.newest
}

// pipeline sends a batch between two INFOs. The first shows how far the follower
// had come, and the second that it has taken up no other dataset since.
func (f *follower) pipeline(_ context.Context, cmds []redis.Cmder) error {
	ctx := f.primary.set.site.Context()
	before, after := newInfoCmd(ctx), newInfoCmd(ctx)
	wire := append(make([]redis.Cmder, 0, len(cmds)+2), before)
	for _, cmd := range cmds {
		if cmd.Name() != asOfName {
			wire = append(wire, cmd)
		}
	}
	wire = append(wire, after)
	pipe := f.client.Pipeline()
	_ = pipe.BatchProcess(ctx, wire...) // it only queues
	_, err := pipe.Exec(ctx)
	bulk.SpreadError(wire, err)

	v := f.primary.view.Load()
	asOf := min(v.asOf(info(before.Val()).following()), v.asOf(info(after.Val()).following()))
	f.seen.Store(&sighting{at: clock.Now(), asOf: asOf, newest: v.newest()})
	for _, cmd := range cmds {
		if proof, ok := cmd.(*redis.IntCmd); ok && cmd.Name() == asOfName {
			proof.SetVal(int64(asOf))
			proof.SetErr(cmp.Or(before.Err(), after.Err()))
		}
	}
	return nil
}
