package hotkey

import (
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
)

// single returns nil for a sharded client.
func (h *Hook) single() *redis.Options {
	if client, ok := h.client.(*redis.Client); ok {
		return client.Options()
	}
	return nil
}

// leavesState reports whether a connection of node would answer differently
// after cmds. Unless they are known to be on a pooled connection, they may be a
// handshake, which sets up all connections alike and has no keys. node may be nil.
func leavesState(node *redis.Options, cmds []redis.Cmder, pooled bool) bool {
	var moved, open, keyed, ownSelect bool
	for _, cmd := range cmds {
		r := parse(cmd)
		keyed = keyed || r.keys.Len() > 0
		switch {
		case r.spec == command.Select && len(r.args) == 2:
			ownSelect = node != nil && command.Text(r.args[1]) == strconv.Itoa(node.DB)
			moved = !ownSelect || node.OnConnect != nil // which may have chosen another
		case r.spec == command.Reset:
			moved = true
		case r.spec.Is(command.Stateful):
			open = r.spec == command.Multi || r.spec == command.Watch && pooled
		}
	}
	handshake := !pooled && !keyed && node != nil && node.OnConnect != nil
	return open || moved && !handshake
}
