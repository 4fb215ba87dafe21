package batch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/command"
)

const ms = time.Millisecond

var bg = context.Background()

// replyError is an error from the server.
type replyError string

func (e replyError) Error() string { return string(e) }
func (replyError) RedisError()     {}

// trip is one use of a connection.
type trip struct {
	at      time.Duration // since the test began
	cmds    []string
	batched bool
}

// fake is a Node that keeps counters, and the Queue in front of it. Its settings
// may be changed while no call is running.
type fake struct {
	*Queue
	t     *testing.T
	pace  Pace
	start time.Duration

	latency, perCommand time.Duration
	conns, idleSingles  int
	// before may end a pipeline with an error, after the commands have been written.
	before func(cmds []redis.Cmder) error

	mu       sync.Mutex
	busy     int
	counters map[string]int64
	trips    []trip
}

// inBubble runs a test on a fake that has a connection for each batch, and has
// seen the usual commands work.
func inBubble(t *testing.T, opts redis.Options, test func(f *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24*time.Hour - clock.Now()) // a bubble's time starts before the clock's origin
		f := &fake{t: t, latency: ms, conns: redis.DefaultPipelinePoolSize, idleSingles: 100, counters: map[string]int64{}}
		if opts.PoolSize == 0 {
			opts.PoolSize = 100
		}
		f.Queue = New(Node{Options: &opts, Stats: f.stats, Process: f.process, Pipeline: f.sendAll, Panicked: func() {}})
		f.proven.learn([]redis.Cmder{
			get(""), redis.NewStatusCmd(bg, "set"), incr("incr"), incr("decr"), incr("incrby"), incr("decrby"), incr("hincrby"),
			redis.NewFloatCmd(bg, "incrbyfloat"), redis.NewCmd(bg, "incrby"),
		}, nil)
		f.start = clock.Now()
		test(f)
		time.Sleep(time.Hour)
		require.Zero(t, f.outstanding.Load())
		require.Zero(t, f.flights)
		require.Empty(t, f.waiting)
		require.Empty(t, f.open)
	})
}

func get(key string) *redis.StringCmd { return redis.NewStringCmd(bg, "get", key) }
func incr(args ...any) *redis.IntCmd  { return redis.NewIntCmd(bg, args...) }

func (f *fake) stats() *redis.PoolStats {
	f.mu.Lock()
	defer f.mu.Unlock()
	stats := &redis.PoolStats{IdleConns: uint32(f.idleSingles)}
	stats.PipelineStats = newLike(stats.PipelineStats)
	stats.PipelineStats.TotalConns, stats.PipelineStats.IdleConns = uint32(f.conns), uint32(max(f.conns-f.busy, 0))
	return stats
}

// newLike makes a value of a type that go-redis does not export.
func newLike[T any](*T) *T { return new(T) }

func (f *fake) note(batched bool, cmds ...redis.Cmder) {
	t := trip{at: f.now(), batched: batched}
	for _, cmd := range cmds {
		var words []string
		for _, arg := range cmd.Args() {
			words = append(words, command.Text(arg))
		}
		t.cmds = append(t.cmds, strings.Join(words, " "))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trips = append(f.trips, t)
}

func (f *fake) now() time.Duration { return clock.Now() - f.start }

// wait is a round trip, which go-redis ends at a deadline only if it goes by them.
func (f *fake) wait(ctx context.Context, d time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok && f.Options.ContextTimeoutEnabled && time.Until(deadline) < d {
		time.Sleep(time.Until(deadline))
		return context.DeadlineExceeded
	}
	time.Sleep(d)
	return nil
}

func (f *fake) process(ctx context.Context, cmd redis.Cmder) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f.note(false, cmd)
	err := f.run(cmd)
	return errors.Join(f.wait(ctx, f.latency+f.perCommand), err)
}

// take returns how long it takes to get a connection for a pipeline.
func (f *fake) take() (handshake time.Duration, release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.busy++; f.busy > f.conns {
		f.conns, handshake = f.busy, 3*f.latency
	}
	return handshake, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.busy--
	}
}

func (f *fake) sendAll(ctx context.Context, cmds []redis.Cmder) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	handshake, release := f.take()
	defer release()
	time.Sleep(handshake)
	if command.Text(cmds[0].Args()[0]) != "hello" {
		f.note(true, cmds...)
	}
	if f.before != nil {
		err = f.before(cmds)
	}
	if err == nil {
		err = f.wait(ctx, f.latency+time.Duration(len(cmds))*f.perCommand)
	}
	for i := 0; err == nil && i < len(cmds); i++ {
		cmds[i].SetErr(f.run(cmds[i]))
	}
	return err
}

func (f *fake) run(cmd redis.Cmder) error {
	switch wrapper := cmd.(type) {
	case *witness:
		cmd = wrapper.Cmder
	case *rationed:
		cmd = wrapper.Cmder
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	args, name, delta := cmd.Args(), cmd.Name(), int64(1)
	key := fmt.Sprint(args[1:min(len(args), 2)]...)
	switch name {
	case "get":
		cmd.(*redis.StringCmd).SetVal(key + "=" + strconv.FormatInt(f.counters[key], 10))
		return nil
	case "hincrby":
		key += "." + command.Text(args[2])
		fallthrough
	case "incrby", "decrby":
		text := command.Text(args[len(args)-1])
		if delta, _ = strconv.ParseInt(text, 10, 64); strconv.FormatInt(delta, 10) != text {
			return replyError("ERR value is not an integer or out of range")
		}
	case "incr", "decr":
	default:
		return nil
	}
	if name[0] == 'd' {
		delta = -delta
	}
	total := f.counters[key] + delta
	if total > f.counters[key] != (delta > 0) {
		return replyError("ERR increment or decrement would overflow")
	}
	f.counters[key] = total
	setInteger(cmd, total)
	return nil
}

// outcome is how a call has ended, once it has.
type outcome struct {
	Result
	err error
	at  time.Duration
}

// call starts a call, and lets it get as far as it can right now.
func (f *fake) call(ctx context.Context, t Terms, cmd redis.Cmder) *outcome {
	o := &outcome{err: errors.New("the call has not returned")}
	go func() {
		result, err := f.Do(ctx, cmd, t)
		*o = outcome{result, Reveal(err), f.now()}
	}()
	synctest.Wait()
	return o
}

const delay = 20 * ms

func (f *fake) delayed() Terms { return Terms{MaxDelay: delay, Pace: &f.pace} }

// hold makes calls under delayed wait for the whole delay from now, and starts the
// test's time and record anew.
func (f *fake) hold() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.start, f.trips, f.departure[delay] = clock.Now(), nil, clock.Now()
}

// together sends the commands as one batch, as far as they fit.
func (f *fake) together(cmds ...redis.Cmder) (outcomes []*outcome) {
	f.hold()
	for _, cmd := range cmds {
		outcomes = append(outcomes, f.call(bg, f.delayed(), cmd))
	}
	settle()
	return outcomes
}

func settle() {
	time.Sleep(10 * time.Minute)
	synctest.Wait()
}

// sent returns the commands of each trip that was a batch, or of each other one.
func (f *fake) sent(batched bool) (cmds [][]string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.trips {
		if t.batched == batched {
			cmds = append(cmds, t.cmds)
		}
	}
	return cmds
}

func (f *fake) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(bg, d)
	f.t.Cleanup(cancel)
	return ctx
}
