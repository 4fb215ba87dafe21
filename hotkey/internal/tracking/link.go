package tracking

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	heartbeat  = 500 * time.Millisecond
	maxSilence = 3 * heartbeat

	// A link asks only for TTLs, and watches keys of at most 1 KiB.
	maxMessageBytes = 8 << 20
	maxMessageDepth = 8

	firstRetry   = 25 * time.Millisecond
	lastRetry    = time.Second
	refusedRetry = 10 * time.Second
)

var errRedial = errors.New("the client has moved to another server or other credentials")

// link is the tracking connection to one node. It is a raw RESP3 connection,
// because go-redis reads no pushes while idle and drops that of a flush.
type link struct {
	tracker *Tracker
	node    *redis.Client
	stop    context.CancelFunc
	wake    chan struct{} // there is something to write
	redial  chan struct{} // the pause between connections is over

	announced State // belongs to run

	// Guarded by tracker.mu.
	state    State
	watches  map[string]*Watch
	refusals int // the watches whose latest registration was refused
	unsent   []byte
	awaiting []*registration // one for each command without a reply; nil for PING
	hangUp   context.CancelCauseFunc
	remote   string
	idle     int // the number of Sweeps that found no watches
}

// registration is a PTTL on its way, which makes the server track the key.
type registration struct {
	watch *Watch
	done  chan struct{}
}

func (l *link) run(ctx context.Context) {
	retry := firstRetry
	for {
		started := time.Now()
		err := l.connect(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(started) > lastRetry {
			retry = firstRetry
		}
		state, pause := Down, retry
		switch {
		case errors.Is(err, errRefused):
			state, pause = Refused, refusedRetry
		case errors.Is(err, errReplica):
			state = Replica
		}
		l.enter(state, err)
		retry = min(2*retry, lastRetry)
		if clock.Await(ctx, l.redial, pause/2+rand.N(pause/2)) != nil {
			return
		}
	}
}

// connect returns why the connection ended.
func (l *link) connect(ctx context.Context) error {
	var writer sync.WaitGroup
	defer writer.Wait()
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)

	opts := l.node.Options()
	dialCtx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	conn, err := opts.Dialer(dialCtx, opts.Network, opts.Addr)
	cancel()
	if err != nil {
		return err
	}
	writer.Go(func() {
		<-ctx.Done()
		_ = conn.Close()
	})
	l.tracker.mu.Lock()
	l.hangUp, l.remote = hangUp, conn.RemoteAddr().String()
	l.tracker.mu.Unlock()

	if err = handshake(ctx, conn, opts, func() { hangUp(errRedial) }); err == nil {
		l.enter(Up, nil)
		writer.Go(func() { hangUp(l.write(ctx, conn)) })
		err = l.read(conn)
	}
	hangUp(err)
	return context.Cause(ctx)
}

func (l *link) enter(state State, cause error) {
	l.tracker.mu.Lock()
	l.reset(state)
	l.tracker.mu.Unlock()
	l.announce(state, cause)
}

// health is the state that others see: a connection is of no use while the
// server refuses every key on it.
func (l *link) health() State {
	if l.state == Up && l.refusals > 0 && l.refusals == len(l.watches) {
		return Refused
	}
	return l.state
}

// report follows a reply on a live connection, given its text.
func (l *link) report(reply string) {
	l.tracker.mu.Lock()
	state := l.health()
	l.tracker.mu.Unlock()
	switch {
	case state == Up:
		l.announce(Up, nil)
	case state == Refused && l.announced != Refused:
		l.announce(Refused, refusal("to track any key", reply))
	}
}

func (l *link) announce(state State, cause error) {
	if l.announced != state {
		l.announced = state
		l.tracker.events.StateChanged(l.node, state, cause)
	}
}

// reset forgets all that the last connection had registered.
func (l *link) reset(state State) {
	if l.state == Stopped {
		return
	}
	for _, r := range l.awaiting {
		if r != nil {
			close(r.done)
		}
	}
	l.state, l.unsent, l.awaiting = state, nil, nil
	for _, w := range l.watches {
		w.armed = w.armed || state == Replica // what was read from the node meanwhile may lag
		w.disarm()
		if state == Up {
			l.register(w)
		}
	}
}

func (l *link) register(w *Watch) {
	w.pending = &registration{watch: w, done: make(chan struct{})}
	l.awaiting = append(l.awaiting, w.pending)
	l.unsent = wire.AppendCommand(l.unsent, "PTTL", w.Key)
	signal(l.wake)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *link) write(ctx context.Context, conn net.Conn) error {
	if err := conn.SetWriteDeadline(time.Time{}); err != nil {
		return err
	}
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		ping := false
		select {
		case <-l.wake:
		case <-beat.C:
			ping = true
		case <-ctx.Done():
			return nil
		}
		l.tracker.mu.Lock()
		if ping {
			l.awaiting, l.unsent = append(l.awaiting, nil), wire.AppendCommand(l.unsent, "PING")
		}
		unsent := l.unsent
		l.unsent = nil
		l.tracker.mu.Unlock()
		if _, err := conn.Write(unsent); err != nil {
			return err
		}
	}
}

func (l *link) read(conn net.Conn) error {
	for r := wire.NewReader(conn, maxMessageBytes, maxMessageDepth); ; {
		if err := conn.SetReadDeadline(time.Now().Add(maxSilence)); err != nil {
			return err
		}
		var m wire.Reply
		switch err := r.Read(&m); {
		case err != nil:
			return err
		case m.Kind == '>':
			l.pushed(m.Items)
		case !l.answered(m):
			return errors.New("the server sent a reply to no command")
		case wire.HasCode(m.Err(), "MOVED"):
			l.tracker.events.Moved()
		default:
			l.report(m.Text)
		}
	}
}

func (l *link) pushed(push []wire.Reply) {
	if len(push) != 2 || push[0].Text != "invalidate" {
		return
	}
	l.tracker.mu.Lock()
	defer l.tracker.mu.Unlock()
	if flushed := push[1].Null(); flushed {
		for _, w := range l.watches {
			w.fire()
		}
	}
	for _, key := range push[1].Items {
		if w := l.watches[key.Text]; w != nil {
			w.fire()
		}
	}
}

func (l *link) answered(m wire.Reply) bool {
	l.tracker.mu.Lock()
	defer l.tracker.mu.Unlock()
	if len(l.awaiting) == 0 {
		return false
	}
	r := l.awaiting[0]
	l.awaiting = l.awaiting[1:]
	if r == nil {
		return true
	}
	if w := r.watch; w.pending == r {
		w.pending, w.armed = nil, m.Err() == nil
		w.setRefused(wire.HasCode(m.Err(), "NOPERM") || wire.Unknown(m.Err()))
		if w.armed {
			w.Listener.Armed()
		}
	}
	close(r.done)
	return true
}
