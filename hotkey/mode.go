package hotkey

import "log/slog"

// What the Hook does with the commands of its own client.
const (
	counting   int32 = iota // it counts and invalidates
	rehearsing              // it also works out what it would have served
	serving
	closed
)

// halt is a reason why the Hook will never serve again.
type halt struct {
	label, explanation string
}

var (
	hookFollows = &halt{"hook_follows",
		"another hook was added after Heatsink, or Heatsink to another client first; a later hook could rewrite keys per caller, so add Heatsink last"}
	nodeHookRewrites = &halt{"node_hook_rewrites", "a hook on a node's client rewrites keys"}
	builtInCache     = &halt{"builtin_cache", "go-redis's own client-side cache is on"}
	connectionState  = &halt{"connection_state", "MULTI, WATCH or SELECT was left in force on a pooled connection; use Watch, TxPipeline or Conn"}
	hookPanicked     = &halt{"hook_panicked", "another hook panicked on a command of Heatsink's own, whose context has no values"}
	clientClosed     = &halt{"client_closed", "the client is closed"}
)

func (h *Hook) stopServing(why *halt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.halt == nil {
		h.halt = why
		h.updateMode()
		h.log(slog.LevelWarn, "only counting, not serving", "reason", why.explanation)
	}
}

func (h *Hook) updateMode() {
	switch {
	case h.ctx.Err() != nil:
		h.mode.Store(closed)
	case h.halt != nil || h.root.Load() == nil:
		h.mode.Store(counting)
	case h.observeOnly:
		h.mode.Store(rehearsing)
	default:
		h.mode.Store(serving)
	}
}

// restraints returns what keeps the Hook from serving.
func (h *Hook) restraints() (why *halt, observeOnly bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.halt, h.observeOnly
}
