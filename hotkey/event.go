package hotkey

import (
	"context"
	"log/slog"
	"time"
)

// EventKind says what happened to a key.
type EventKind string

// The kinds of Event.
const (
	Heated EventKind = "heated"
	Cooled EventKind = "cooled"
)

// Event is a key turning hot or cooling.
type Event struct {
	Kind EventKind
	Key  Key
}

// notice is an event or a log line on its way to the user's code.
type notice struct {
	kind EventKind
	key  snapshot

	level   slog.Level
	message string
	attrs   []any
}

func (h *Hook) announce(kind EventKind, k *hotKey, now time.Duration) {
	if h.notices != nil {
		h.post(&notice{kind: kind, key: k.snapshot(now), level: slog.LevelInfo, message: "key " + string(kind)})
	}
}

func (h *Hook) log(level slog.Level, message string, attrs ...any) {
	if h.cfg.Logger != nil {
		h.post(&notice{level: level, message: message, attrs: attrs})
	}
}

func (h *Hook) post(n *notice) {
	select {
	case h.notices <- n:
	default:
		h.stats.droppedEvents.Add(1)
	}
}

// deliver is the only goroutine that calls OnEvent and the Logger.
func (h *Hook) deliver() {
	for h.ctx.Err() == nil {
		select {
		case n := <-h.notices:
			h.deliverOne(n)
		case <-h.ctx.Done():
		}
	}
}

func (h *Hook) deliverOne(n *notice) {
	defer func() {
		// The panic's value is left out, since it may hold a key.
		if recover() != nil && n.kind != "" {
			h.log(slog.LevelError, "OnEvent panicked")
		}
	}()
	if h.ctx.Err() != nil {
		return
	}
	if n.kind != "" {
		key := h.identify(&n.key)
		n.attrs = []any{"id", key.ID, "rule", key.Rule, "node", key.Node, "reads", key.Reads, "writes", key.Writes, "bytes", key.Bytes}
		if name := n.key.shownName(); name != "" {
			n.attrs = append(n.attrs, "key", name)
		}
	}
	if h.cfg.Logger != nil {
		h.cfg.Logger.Log(context.Background(), n.level, "hotkey: "+n.message, append(n.attrs, "client", h.cfg.Name)...)
	}
	if n.kind != "" && h.cfg.OnEvent != nil {
		h.cfg.OnEvent(Event{Kind: n.kind, Key: n.key.Key})
	}
}
