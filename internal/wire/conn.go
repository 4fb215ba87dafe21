// Package wire is the one connection on which bigkey talks to a server.
//
// It stands in for go-redis there because it never reconnects and never repeats
// a command: a SCAN cursor, a SELECT and a WATCH all die with their connection,
// and a delete that went on without them would hit the wrong key.
package wire

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

const (
	bufferSize = 64 << 10
	maxBulk    = 1 << 30
	maxDepth   = 16
)

// ErrProtocol is returned when the other end does not speak RESP2.
var ErrProtocol = errors.New("the answer is not one that Redis gives")

// Conn pipelines commands. After any error but an Error it is closed for good.
// Only Close may be called concurrently.
type Conn struct {
	link    net.Conn
	in      *bufio.Reader
	out     []byte
	queued  int
	replies []Reply
	timeout time.Duration
	broken  error
}

// New takes over link. An exchange fails when the server is silent for timeout.
func New(link net.Conn, timeout time.Duration) *Conn {
	return &Conn{link: link, in: bufio.NewReaderSize(patientReader{link, timeout}, bufferSize), timeout: timeout}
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
	out := appendHeader(c.out, '*', len(args))
	for _, arg := range args {
		out = append(append(appendHeader(out, '$', len(arg)), arg...), '\r', '\n')
	}
	c.out = out
	c.queued++
}

func appendHeader(out []byte, kind byte, n int) []byte {
	if n < 10 {
		return append(out, kind, '0'+byte(n), '\r', '\n')
	}
	return append(strconv.AppendInt(append(out, kind), int64(n), 10), '\r', '\n')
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
		err = c.read(&c.replies[len(c.replies)-1], 0)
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

func (c *Conn) read(r *Reply, depth int) error {
	line, err := c.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	if len(line) < 3 || depth > maxDepth {
		return ErrProtocol
	}
	kind, body := line[0], line[1:len(line)-2]
	if kind == '+' || kind == '-' {
		r.Kind, r.Text = kind, string(body)
		return nil
	}
	n, err := strconv.ParseInt(string(body), 10, 64)
	switch {
	case err != nil:
		return ErrProtocol
	case kind == ':':
		r.Kind, r.Int = kind, n
	case n == -1:
	case kind == '$' && n >= 0 && n <= maxBulk:
		r.Kind = kind
		r.Text, err = c.readBulk(int(n))
	case kind == '*' && n >= 0:
		r.Kind, r.Items = kind, make([]Reply, 0, min(n, 4096))
		for ; n > 0 && err == nil; n-- {
			r.Items = append(r.Items, Reply{})
			err = c.read(&r.Items[len(r.Items)-1], depth+1)
		}
	default:
		return ErrProtocol
	}
	return err
}

func (c *Conn) readBulk(n int) (string, error) {
	if n+2 > bufferSize {
		data := make([]byte, n+2)
		_, err := io.ReadFull(c.in, data)
		return string(data[:n]), err
	}
	data, err := c.in.Peek(n + 2)
	if err != nil {
		return "", err
	}
	text := string(data[:n])
	_, err = c.in.Discard(n + 2)
	return text, err
}
