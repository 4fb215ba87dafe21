package redistest

import (
	"bufio"
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy is a TCP link to a server that a test can cut, silence or slow down.
type Proxy struct {
	*relay
	silent atomic.Bool
	delay  atomic.Int64
}

// StartProxy relays connections to the server until the test ends.
func StartProxy(tb testing.TB, to *Server) *Proxy {
	tb.Helper()
	p := &Proxy{}
	faulty := filtered(func(data []byte) ([]byte, bool) {
		if p.silent.Load() {
			return nil, true
		}
		time.Sleep(time.Duration(p.delay.Load()))
		return data, true
	})
	p.relay = startRelay(tb, func() string { return to.Addr }, faulty, faulty)
	return p
}

// Silence drops every byte in both directions, and keeps connections open.
func (p *Proxy) Silence() { p.silent.Store(true) }

// Delay holds up everything by d, in both directions.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Refuse closes all connections, and each new one at once.
func (p *Proxy) Refuse() { p.hangUp(true) }

// Reset closes all connections, and relays new ones as usual.
func (p *Proxy) Reset() {
	p.hangUp(true) // so that no connection that has lost bytes gets any more
	p.silent.Store(false)
	p.hangUp(false)
}

// StartTripwire relays connections to the server until the test ends, and
// returns its own address. The n-th time that a client writes marker, it holds
// that write back and calls trip, which returns whether to pass the write on or
// to close the connection.
func StartTripwire(tb testing.TB, to *Server, marker string, n int, trip func() (pass bool)) string {
	tb.Helper()
	var mu sync.Mutex
	return startRelay(tb, func() string { return to.Addr }, filtered(func(data []byte) ([]byte, bool) {
		mu.Lock()
		defer mu.Unlock()
		if !bytes.Contains(data, []byte(marker)) {
			return data, true
		}
		n--
		return data, n != 0 || trip()
	}), verbatim).Addr
}

// StartRewriter passes each connection on to the address that target gives at
// that moment, and each line of the replies through rewrite. It returns its own address.
func StartRewriter(tb testing.TB, target func() string, rewrite func(line string) string) string {
	tb.Helper()
	return startRelay(tb, target, verbatim, func(to io.Writer, from io.Reader) {
		for lines := bufio.NewReader(from); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				return
			}
			if _, err := io.WriteString(to, rewrite(line)); err != nil {
				return
			}
		}
	}).Addr
}
