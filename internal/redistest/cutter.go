package redistest

import (
	"context"
	"io"
	"net"
	"sync/atomic"
)

// Cutter makes connections that a test can watch, and cut in the middle of a
// reply. The zero value cuts none.
type Cutter struct {
	rule atomic.Pointer[func([]byte) int]
}

// NoCut is what a Cutter's rule returns to leave a connection alone.
const NoCut = -1

// SetRule has rule see each write of a client, which then reaches the server. It
// returns how many bytes of the reply the client gets before the link breaks.
// A nil rule cuts nothing.
func (c *Cutter) SetRule(rule func(request []byte) (replyBytes int)) { c.rule.Store(&rule) }

// Dial is a Dialer for go-redis.
func (c *Cutter) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	cut := &cutConn{TCPConn: conn.(*net.TCPConn), cutter: c}
	cut.left.Store(NoCut)
	return cut, nil
}

type cutConn struct {
	*net.TCPConn
	cutter *Cutter
	left   atomic.Int64
	broken atomic.Bool
}

func (c *cutConn) Write(p []byte) (int, error) {
	if rule := c.cutter.rule.Load(); rule != nil && *rule != nil {
		c.left.CompareAndSwap(NoCut, int64((*rule)(p)))
	}
	return c.TCPConn.Write(p)
}

func (c *cutConn) Read(p []byte) (int, error) {
	if c.broken.Load() {
		return 0, io.EOF
	}
	n, err := c.TCPConn.Read(p)
	left := int(c.left.Load())
	switch {
	case left == NoCut || err != nil:
		return n, err
	case n <= left:
		c.left.Add(int64(-n))
		return n, nil
	}
	if c.broken.Store(true); left == 0 {
		return 0, io.EOF
	}
	return left, nil
}
