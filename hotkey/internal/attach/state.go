package attach

import (
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/command"
)

// CheckState ends serving if a pooled connection would answer differently after
// cmds, since the hook's own commands could get it. A handshake, which has no
// keys, sets up all connections alike.
func (c *Chain[F]) CheckState(cmds []redis.Cmder) {
	node := c.seat.options
	onConnect := node != nil && node.OnConnect != nil
	var moved, open, keyed bool
	for _, cmd := range cmds {
		args := cmd.Args()
		spec := command.Lookup(args)
		keyed = keyed || spec.Keys(args).Len() > 0
		switch {
		case spec == command.Select && len(args) == 2:
			// OnConnect may have chosen another database than the options name.
			moved = node == nil || onConnect || command.Text(args[1]) != strconv.Itoa(node.DB)
		case spec == command.Reset:
			moved = true
		case spec.Is(command.Stateful):
			open = spec == command.Multi || spec == command.Watch && c.Pooled
		}
	}
	if handshake := onConnect && !c.Pooled && !keyed; open || moved && !handshake {
		c.site.Halt(connectionState)
		for _, p := range c.site.serverPosts() {
			p.queue.Stop()
			p.ownQueue.Stop()
		}
	}
}
