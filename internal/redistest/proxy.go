package redistest

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy is a TCP link to a server that a test can cut or silence.
type Proxy struct {
	Addr string

	listener net.Listener
	relays   sync.WaitGroup

	mu       sync.Mutex
	conns    map[net.Conn]struct{}
	silent   bool
	refusing bool
	delay    time.Duration
}

// StartProxy relays connections to the server until the test ends.
func StartProxy(tb testing.TB, to *Server) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(tb, err)
	p := &Proxy{Addr: listener.Addr().String(), listener: listener, conns: map[net.Conn]struct{}{}}
	p.relays.Go(func() { p.accept(to.Addr) })
	tb.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.relays.Wait()
	})
	return p
}

// Silence drops every byte in both directions, and keeps connections open.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
}

// Delay holds up everything by d, in both directions.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Refuse closes all connections, and each new one at once.
func (p *Proxy) Refuse() { p.reset(true) }

// Reset closes all connections, and relays new ones as usual.
func (p *Proxy) Reset() { p.reset(false) }

func (p *Proxy) reset(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent, p.refusing = false, refusing
	for conn := range p.conns {
		_ = conn.Close()
	}
	clear(p.conns)
}

func (p *Proxy) accept(target string) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.mu.Lock()
		p.conns[client] = struct{}{}
		if p.refusing {
			_ = client.Close()
		}
		p.mu.Unlock()
		p.relays.Go(func() { p.relay(client, server) })
		p.relays.Go(func() { p.relay(server, client) })
	}
}

func (p *Proxy) relay(from, to net.Conn) {
	defer func() { _, _ = from.Close(), to.Close() }()
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		p.mu.Lock()
		silent, delay := p.silent, p.delay
		p.mu.Unlock()
		if silent {
			continue
		}
		time.Sleep(delay)
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
