package deployment

import (
	"github.com/heatsink/heatsink/internal/wire"
)

// Stream returns the bare connection, for a command whose replies keep coming.
func (c *Conn) Stream() *wire.Conn { return c.link }

// LoginAgain follows a RESET, which logs a connection out.
func (c *Conn) LoginAgain() error { return c.login(c.dialer.Login) }

// Flush is Batch without the wait for a turn.
func (c *Conn) Flush() ([]wire.Reply, error) { return c.exchange() }
