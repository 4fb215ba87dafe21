package status

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/serve"
	"github.com/heatsink/heatsink/internal/topology"
)

// The kinds of event.
const (
	Heated = "heated"
	Cooled = "cooled"
)

// Config has no defaults. Logger and OnEvent may be nil.
type Config struct {
	Name                string
	MaxKeys, MetricKeys int
	Logger              *slog.Logger
	OnEvent             func(kind string, key Key)
}

// Journal takes events and log lines from any goroutine and under any lock. It
// keeps what the page needs of them, and passes them to the user's code.
type Journal struct {
	cfg      Config
	topology *topology.Topology
	queue    chan *entry // nil if nobody listens
	history  history
	started  time.Time

	promotions, dropped atomic.Int64
	stopped             atomic.Bool
}

// entry is a log line, and an event if it has a kind.
type entry struct {
	kind    string
	key     snapshot
	level   slog.Level
	message string
	attrs   []any
}

// NewJournal returns a Journal, which passes nothing on until Deliver.
func NewJournal(cfg Config, t *topology.Topology) *Journal {
	j := &Journal{cfg: cfg, topology: t, started: time.Now()}
	if cfg.OnEvent != nil || cfg.Logger != nil {
		j.queue = make(chan *entry, 2*cfg.MaxKeys+64)
	}
	return j
}

// Heated implements serve.Watcher.
func (j *Journal) Heated(k *serve.Key, now time.Duration) {
	j.promotions.Add(1)
	j.post(&entry{kind: Heated, key: take(k, now), message: "key " + Heated})
}

// Cooled implements serve.Watcher.
func (j *Journal) Cooled(k *serve.Key, now time.Duration) {
	if e := (&entry{kind: Cooled, key: take(k, now), message: "key " + Cooled}); !j.stopped.Load() {
		j.history.cool(e.key)
		j.post(e)
	}
}

// Log is an attach.Log.
func (j *Journal) Log(level slog.Level, message string, attrs ...any) {
	if j.cfg.Logger != nil {
		j.post(&entry{level: level, message: message, attrs: attrs})
	}
}

// Stop has the Journal pass over all that comes later.
func (j *Journal) Stop() { j.stopped.Store(true) }

func (j *Journal) post(e *entry) {
	if j.queue == nil {
		return
	}
	select {
	case j.queue <- e:
	default:
		j.dropped.Add(1)
	}
}

// Deliver calls OnEvent and the Logger, which nothing else does, until ctx ends.
func (j *Journal) Deliver(ctx context.Context) {
	for j.queue != nil {
		select {
		case e := <-j.queue:
			j.deliver(e)
		case <-ctx.Done():
			return
		}
	}
}

func (j *Journal) deliver(e *entry) {
	defer func() {
		// The panic's value is left out, since it may hold a key.
		if recover() != nil && e.kind != "" {
			j.Log(slog.LevelError, "OnEvent panicked")
		}
	}()
	if j.stopped.Load() {
		return
	}
	if e.kind != "" {
		key := e.key.identify(j.topology)
		e.attrs = []any{"id", key.ID, "rule", key.Rule, "node", key.Node, "reads", key.Reads, "writes", key.Writes, "bytes", key.Bytes}
		if name := e.key.shownName(); name != "" {
			e.attrs = append(e.attrs, "key", name)
		}
	}
	if j.cfg.Logger != nil {
		j.cfg.Logger.Log(context.Background(), e.level, "hotkey: "+e.message, append(e.attrs, "client", j.cfg.Name)...)
	}
	if e.kind != "" && j.cfg.OnEvent != nil {
		j.cfg.OnEvent(e.kind, e.key.Key)
	}
}
