package heat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	// trackedRate is about how many commands a second HOTKEYS is asked to look at.
	trackedRate = 2000
	// A session costs every command about 40 ns, sampled or not, which is a tenth
	// of a pipelined GET. Above fullTimeRate it is shortened, to stay near 0.5%.
	fullTimeRate = 125_000
	// sessionCommands is about how many it takes to connect and run a session.
	sessionCommands = 9
	// maxTracked is the most keys that a server will report.
	maxTracked = 64
	// minCostShare is the part of a node's time or bytes for which a key is listed on HOTKEYS' word alone.
	minCostShare = 0.01
	longestPause = 50 * time.Millisecond
	startField   = "collection-start-time-unix-ms"
)

var (
	errTaken     = errors.New("another session is running or has left its results, and stays as it is; HOTKEYS RESET frees one that has ended")
	errTakenOver = errors.New("someone else ended our session")
)

// session is a HOTKEYS session of ours. A server has one at a time, and knows no
// owner, so we know ours by the time at which it started.
type session struct {
	conn    *deployment.Conn
	started int64
}

// startHotKeys starts a session, on a connection of its own, and returns the function
// that ends it if it has not ended by then.
func (n *nodeScan) startHotKeys(ctx context.Context, end time.Time) (finish func() ([]cost, error), err error) {
	c, err := n.dialer.Dial(ctx, n.addr)
	if err != nil {
		return nil, err
	}
	s := &session{conn: c}
	rate, err := n.meter.presentRate(ctx)
	part, ratio := pace(rate)
	length := time.Duration(part * float64(time.Until(end)))
	if err == nil {
		err = s.start(length, ratio)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	n.meter.own += sessionCommands
	once := sync.OnceValues(s.finish)
	timer := time.AfterFunc(length, func() { _, _ = once() })
	return func() ([]cost, error) {
		timer.Stop()
		return once()
	}, nil
}

// pace returns for which part of a scan to run a session on a server with that
// many commands a second, and one in how many of them it is to look at.
func pace(rate float64) (part float64, ratio int64) {
	part = min(fullTimeRate/max(rate, 1), 1)
	return part, int64(rate*part/trackedRate) + 1
}

func (s *session) start(length time.Duration, ratio int64) error {
	// START would wipe the results of a session that has ended.
	if earlier, err := s.conn.Do("HOTKEYS", "GET"); err != nil {
		return err
	} else if !earlier.Null() {
		return errTaken
	}
	// The duration ends the session if this process dies.
	seconds := int64(length/time.Second) + 2
	s.conn.Queue("HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "COUNT", strconv.Itoa(maxTracked),
		"DURATION", strconv.FormatInt(seconds, 10), "SAMPLE", strconv.FormatInt(ratio, 10))
	s.conn.Queue("HOTKEYS", "GET")
	replies, err := s.conn.Flush()
	if err = cmp.Or(err, wire.FirstErr(replies)); err == nil {
		s.started = replies[1].At(0).Field(startField).Int
	}
	return err
}

// finish ends the session, frees it, and returns the keys with their costs.
func (s *session) finish() ([]cost, error) {
	defer s.conn.Close()
	reply, err := s.conn.Do("HOTKEYS", "GET")
	state := reply.At(0)
	if err != nil {
		return nil, err
	} else if reply.Null() || state.Field(startField).Int != s.started {
		return nil, errTakenOver
	}
	s.conn.Queue("HOTKEYS", "STOP")
	s.conn.Queue("HOTKEYS", "RESET")
	if _, err := s.conn.Flush(); err != nil {
		return nil, err
	}
	return costsOf(state), nil
}

// cost is what HOTKEYS found of a key.
type cost struct {
	Key
	// notable says that it is worth listing even if MONITOR did not see it.
	notable bool
}

func costsOf(state wire.Reply) (costs []cost) {
	byTime, byBytes := state.Field("by-cpu-time-us"), state.Field("by-net-bytes")
	// A key's figure is of the sampled commands, and the total of all.
	share := func(figure int64, total string) float64 {
		return min(float64(figure*state.Field("sample-ratio").Int)/float64(max(state.Field(total).Int, 1)), 1)
	}
	coldBytes := byBytes.At(2*maxTracked - 1).Int
	for pair := range slices.Chunk(slices.Concat(byTime.Items, byBytes.Items), 2) {
		k := Key{Name: pair[0].Text, Method: HotKeys}
		if slices.ContainsFunc(costs, func(c cost) bool { return c.Name == k.Name }) {
			continue
		}
		micros, bytes := byTime.Field(k.Name).Int, byBytes.Field(k.Name).Int
		k.CPUShare, k.NetShare = share(micros, "all-commands-all-slots-us"), share(bytes, "net-bytes-all-commands-all-slots")
		// The time is by the clock, so any cold key gets a large share if the system pauses the server once.
		beyondChance := bytes > minSampled*coldBytes || micros > longestPause.Microseconds()
		costs = append(costs, cost{k, beyondChance && k.weight() >= minCostShare})
	}
	return costs
}
