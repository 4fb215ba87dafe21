package redistest

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// relay passes connections on to a server until the test ends.
type relay struct {
	Addr string

	mu       sync.Mutex
	clients  map[net.Conn]struct{}
	refusing bool
}

// pump carries one direction of a connection, which closes when it returns.
type pump func(to io.Writer, from io.Reader)

func startRelay(tb testing.TB, target func() string, requests, replies pump) *relay {
	tb.Helper()
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(tb, err)
	r := &relay{Addr: listener.Addr().String(), clients: map[net.Conn]struct{}{}}
	var running sync.WaitGroup
	carry := func(p pump, to, from net.Conn) {
		running.Go(func() {
			p(to, from)
			_, _ = from.Close(), to.Close()
		})
	}
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target())
			if err != nil {
				_ = client.Close()
				continue
			}
			r.admit(client)
			carry(requests, server, client)
			carry(replies, client, server)
		}
	})
	tb.Cleanup(func() {
		_ = listener.Close()
		r.hangUp(true)
		running.Wait()
	})
	return r
}

func (r *relay) admit(client net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients[client] = struct{}{}
	if r.refusing {
		_ = client.Close()
	}
}

// hangUp closes all connections, and if refusing is set, each new one at once.
func (r *relay) hangUp(refusing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusing = refusing
	for client := range r.clients {
		_ = client.Close()
	}
	clear(r.clients)
}

func verbatim(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// filtered passes on what filter makes of each read, until it reports false.
func filtered(filter func(data []byte) ([]byte, bool)) pump {
	return func(to io.Writer, from io.Reader) {
		for buf := make([]byte, 64<<10); ; {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			data, open := filter(buf[:n])
			if !open {
				return
			}
			if _, err := to.Write(data); err != nil {
				return
			}
		}
	}
}
