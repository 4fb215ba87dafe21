package wire

import (
	"fmt"
	"math"
	"net"
	"time"
)

const maxReplyDepth = 16

// Conn pipelines commands. After any error but an Error it is closed for good.
// Only Close may be called concurrently.
//
// It never reconnects or repeats a command, since a SELECT and a WATCH die with
// their connection. Nor does a redis.Conn without retries, but that makes an object
// for each command, and a scan on it takes over twice the processor time: see
// BenchmarkClient in bench/bigkey.
type Conn struct {
	link    net.Conn
	in      *Reader
	out     []byte
	queued  int
	replies []Reply
	timeout time.Duration
	broken  error
}

// New takes over link. An exchange fails when the server is silent for timeout.
func New(link net.Conn, timeout time.Duration) *Conn {
	return &Conn{link: link, in: NewReader(patientReader{link, timeout}, math.MaxInt64, maxReplyDepth), timeout: timeout}
}

// patientReader lets a long reply take as long as its bytes keep coming.
type patientReader struct {
	link    net.Conn
	timeout time.Duration
}

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.link.SetReadDeadline(time.Now().Add(r.timeout)); err != nil {
		return 0, err
	}
	return r.link.Read(p)
}

// Close ends the connection, and any exchange on it.
func (c *Conn) Close() { _ = c.link.Close() }

// Broken reports whether an exchange has failed.
func (c *Conn) Broken() bool { return c.broken != nil }

// Queue adds a command to the next exchange.
func (c *Conn) Queue(args ...string) {
	c.out = AppendCommand(c.out, args...)
	c.queued++
}

// Drop forgets the queued commands.
func (c *Conn) Drop() { c.out, c.queued = c.out[:0], 0 }

// Exchange sends the queued commands and returns a reply for each. The slice is
// reused by the next exchange.
func (c *Conn) Exchange() ([]Reply, error) {
	defer c.Drop()
	if c.broken != nil {
		return nil, c.broken
	}
	clear(c.replies)
	c.replies = c.replies[:0]
	err := c.write()
	for ; err == nil && c.queued > 0; c.queued-- {
		c.replies = append(c.replies, Reply{})
		err = c.in.Read(&c.replies[len(c.replies)-1])
	}
	if err != nil {
		c.broken = fmt.Errorf("connection lost: %w", err)
		c.Close()
		return nil, c.broken
	}
	return c.replies, nil
}

func (c *Conn) write() error {
	for out := c.out; len(out) > 0; {
		if err := c.link.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
			return err
		}
		n, err := c.link.Write(out[:min(len(out), 4*bufferSize)])
		if err != nil {
			return err
		}
		out = out[n:]
	}
	return nil
}
