package heat

import (
	"context"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/deployment"
)

const commandsField = "total_commands_processed"

// meter reads a node's load from its counters.
type meter struct {
	conn    *deployment.Conn
	first   deployment.Info
	started time.Time
	// own is the commands since the last lap that were ours.
	own, counter int64
	commands     float64
}

func (m *meter) start(c *deployment.Conn) (err error) {
	m.conn = c
	m.first, err = c.Info("default")
	m.started, m.counter = time.Now(), m.first.Int(commandsField)
	return err
}

// blind reports whether the node keeps its counters to itself.
func (m *meter) blind() bool { return m.first[commandsField] == "" }

func (m *meter) elapsed() time.Duration { return time.Since(m.started) }

// lap returns how many commands others have sent since the last lap.
func (m *meter) lap() (float64, error) {
	if m.blind() {
		return 0, nil
	}
	info, err := m.conn.Info("stats")
	if info[commandsField] == "" {
		return 0, err
	}
	// CONFIG RESETSTAT turns the counter back.
	commands := float64(max(info.Int(commandsField)-m.counter-m.own-1, 0))
	m.counter, m.own, m.commands = info.Int(commandsField), 0, m.commands+commands
	return commands, err
}

// presentRate returns the commands a second. The server's own figure is a mean
// over 1.6 s, and alone would miss a load that has just begun.
func (m *meter) presentRate(ctx context.Context) (float64, error) {
	_ = clock.Sleep(ctx, 20*time.Millisecond)
	_, err := m.lap()
	return max(m.commands/m.elapsed().Seconds(), float64(m.first.Int("instantaneous_ops_per_sec"))), err
}

// load returns the mean since the start, or nil if the node does not tell.
func (m *meter) load() (*Load, error) {
	if _, err := m.lap(); err != nil || m.blind() {
		return nil, err
	}
	last, err := m.conn.Info("default")
	if err != nil {
		return nil, err
	}
	seconds := m.elapsed().Seconds()
	rate := func(field string) float64 { return float64(max(last.Int(field)-m.first.Int(field), 0)) / seconds }
	return &Load{
		Rate: m.commands / seconds, CPU: (last.ProcessorTime() - m.first.ProcessorTime()).Seconds() / seconds,
		BytesIn: rate("total_net_input_bytes"), BytesOut: rate("total_net_output_bytes"), Clients: last.Int("connected_clients"),
	}, nil
}
