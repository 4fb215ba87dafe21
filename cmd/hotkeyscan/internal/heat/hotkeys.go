package heat

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	// trackedRate is about how many commands a second HOTKEYS is asked to look at.
	trackedRate = 5000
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

func startSession(ctx context.Context, c *deployment.Conn, m *meter, end time.Time) (*session, error) {
	// The server's own rate is a mean over 1.6 s, too slow for a load that has just begun.
	_ = clock.Sleep(ctx, 20*time.Millisecond)
	commands, err := m.lap()
	if err != nil {
		return nil, err
	}
	ratio := int64(max(commands/m.elapsed().Seconds(), float64(m.first.Int("instantaneous_ops_per_sec"))))/trackedRate + 1
	// START would wipe the results of a session that has ended.
	if earlier, err := c.Do("HOTKEYS", "GET"); err != nil {
		return nil, err
	} else if !earlier.Null() {
		return nil, errTaken
	}
	// The duration ends the session if this process dies.
	seconds := int64(time.Until(end)/time.Second) + 2
	_, err = c.Do("HOTKEYS", "START", "METRICS", "2", "CPU", "NET", "COUNT", strconv.Itoa(maxTracked),
		"DURATION", strconv.FormatInt(seconds, 10), "SAMPLE", strconv.FormatInt(ratio, 10))
	if err != nil {
		return nil, err
	}
	state, err := c.Do("HOTKEYS", "GET")
	m.own += 3
	return &session{c, state.At(0).Field(startField).Int}, err
}

// finish ends the session, frees it, and returns the keys with their costs.
func (s *session) finish() ([]cost, error) {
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
