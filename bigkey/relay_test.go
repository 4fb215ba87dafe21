package bigkey

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// startRelay passes each connection on to the address that target gives at that
// moment, and each line of the replies through rewrite. It returns its own address.
func startRelay(t *testing.T, target func() string, rewrite func(line string) string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var relays sync.WaitGroup
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		defer context.AfterFunc(t.Context(), func() { _ = client.Close() })()
		server, err := net.Dial("tcp", target())
		if err != nil {
			return
		}
		relays.Go(func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		})
		for replies := bufio.NewReader(server); err == nil; {
			var line string
			if line, err = replies.ReadString('\n'); err == nil {
				_, err = io.WriteString(client, rewrite(line))
			}
		}
	}
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { relay(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	return listener.Addr().String()
}
