// Package monitor samples a server's commands in short slices of MONITOR, at a
// bounded cost to the server. No value leaves the package.
package monitor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

// unmet is more replicas than any server has, so a WAIT for them lasts its whole time.
const unmet = "1000003"

// Slice is the commands that a server ran in a short time.
type Slice struct {
	Requests []Request
	Took     time.Duration
	length   time.Duration // on the server, so without the network's delay
	cost     time.Duration // an estimate of the server's work for it
}

// Tap takes slices from one node. It is not safe for concurrent use.
type Tap struct {
	Dial func(context.Context) (*deployment.Conn, error)
	// Sent is about how many commands the Tap has added to the server's count.
	Sent int64

	conn    *deployment.Conn
	canWait bool
	parser  parser
	line    []byte
}

// Close ends the connection. The next slice opens another.
func (t *Tap) Close() {
	if t.conn != nil {
		t.conn.Close()
		t.conn = nil
	}
}

// Take watches the server for about that long.
//
// A server buffers without limit for a monitor that does not read. So the end of
// the slice is sent with its start, behind a WAIT: it then comes on time even if
// this process is frozen or cut off. Replicas refuse WAIT, and get it from a timer.
func (t *Tap) Take(ctx context.Context, length time.Duration) (Slice, error) {
	if err := t.connect(ctx); err != nil {
		return Slice{}, err
	}
	link, reset := t.conn.Stream(), []string{"RESET"}
	defer context.AfterFunc(ctx, link.Close)()
	commands := [][]string{{"MONITOR"}}
	if t.canWait {
		commands = append(commands, []string{"WAIT", unmet, strconv.FormatInt(max(length.Milliseconds(), 1), 10)}, reset)
	}
	start := time.Now()
	if err := link.Send(commands...); err != nil {
		t.Close()
		return Slice{}, err
	}
	if !t.canWait {
		defer time.AfterFunc(length, func() { _ = link.Send(reset) }).Stop() // the read fails too
	}
	t.Sent += int64(max(len(commands), 2))
	s, wasReset, err := t.read(link)
	s.Took = time.Since(start)
	s.length = max(s.length, min(length, s.Took))
	if !wasReset || t.conn.LoginAgain() != nil {
		t.Close()
	}
	return s, err
}

func (t *Tap) connect(ctx context.Context) (err error) {
	if t.conn != nil {
		return nil
	}
	if t.conn, err = t.Dial(ctx); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, t.conn.Close)()
	_, err = t.conn.Do("WAIT", "0", "1")
	t.canWait = err == nil
	return nil
}

func (t *Tap) read(link *wire.Conn) (s Slice, wasReset bool, err error) {
	defer func() { clear(t.line[:cap(t.line)]) }()
	var first time.Duration
	for started := false; s.cost < maxSliceCost; started = true {
		var whole bool
		if t.line, whole, err = link.ReadLine(t.line[:0], int(maxSliceCost/byteCost)); err != nil {
			return s, false, fmt.Errorf("connection lost: %w", err)
		}
		switch refusal, refused := bytes.CutPrefix(t.line, []byte("-")); {
		case refused && !started:
			return s, false, wire.Reply{Kind: '-', Text: string(refusal)}.Err()
		case refused: // WAIT or RESET; closing ends the slice as well
			return s, false, nil
		case string(t.line) == "+RESET":
			return s, true, nil
		}
		s.cost += lineCost + time.Duration(len(t.line))*byteCost
		if at, ok := timeOf(t.line); ok {
			first = cmp.Or(first, at)
			s.length = at - first
		}
		own := bytes.Contains(t.line[:min(len(t.line), 128)], []byte(`] "WAIT" "`+unmet))
		if r, ok := t.parser.parse(t.line); ok && !own {
			s.Requests = append(s.Requests, r)
		}
		if !whole {
			break
		}
	}
	return s, false, nil
}
