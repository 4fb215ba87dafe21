package redistest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// StartTripwire relays connections to the server until the test ends, and
// returns its own address. The n-th time that a client writes marker, it holds
// that write back and calls trip, which returns whether to pass the write on or
// to close the connection.
func StartTripwire(tb testing.TB, to *Server, marker string, n int, trip func() (pass bool)) string {
	tb.Helper()
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(tb, err)
	var mu sync.Mutex
	passes := func(data []byte) bool {
		mu.Lock()
		defer mu.Unlock()
		if !bytes.Contains(data, []byte(marker)) {
			return true
		}
		n--
		return n != 0 || trip()
	}
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relayWhile(tb, client, to.Addr, passes) })
		}
	})
	tb.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return listener.Addr().String()
}

func relayWhile(tb testing.TB, client net.Conn, addr string, passes func([]byte) bool) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	defer context.AfterFunc(tb.Context(), func() { _ = client.Close() })()
	for buf := make([]byte, 1<<20); ; {
		n, err := client.Read(buf)
		if err != nil || !passes(buf[:n]) {
			return
		}
		if _, err := server.Write(buf[:n]); err != nil {
			return
		}
	}
}
