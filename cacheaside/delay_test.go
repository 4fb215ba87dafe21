package cacheaside

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cacheaside/internal/lease"
	"github.com/heatsink/heatsink/internal/redistest"
)

// laggard is a network that, once armed, holds the next script back and breaks
// its connection. The script still reaches the server, when the test says so.
type laggard struct {
	addr  string
	armed atomic.Bool
	held  chan []byte
}

type laggardConn struct {
	net.Conn
	*laggard
}

func (c laggardConn) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte("evalsha")) && c.armed.Swap(false) {
		c.held <- bytes.Clone(data)
		return 0, io.EOF
	}
	return c.Conn.Write(data)
}

func behindLaggard(t *testing.T, addr string) (*redis.Client, *laggard) {
	l := &laggard{addr: addr, held: make(chan []byte, 1)}
	rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return laggardConn{conn, l}, err
	}}))
	rdb.AddHook(tap(func(cmd redis.Cmder, send func() error) error {
		if cmd.Name() == "pttl" {
			return nil // at once, however loaded the machine
		}
		return send()
	}))
	return rdb, l
}

func (l *laggard) deliver(t *testing.T) {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", l.addr)
	require.NoError(t, err)
	redistest.Closing(t, conn)
	_, err = conn.Write(receive(t, l.held))
	require.NoError(t, err)
	reply := make([]byte, 1)
	_, err = conn.Read(reply)
	require.NoError(t, err)
	require.NotEqual(t, "-", string(reply))
}

func TestALateClaimDoesNotReviveAVoidedLease(t *testing.T) {
	t.Parallel()
	server, ctx := redistest.Start(t), t.Context()
	admin := server.Client(t)
	t.Run("of a load", func(t *testing.T) {
		rdb, network := behindLaggard(t, server.Addr)
		key, loader := newKey(), make(gate)
		c := open(t, rdb, Config[string]{Load: loader.load})
		first := goGet(ctx, c, newKey()) // so that the server knows the script
		loader.next(t).give("row")
		receive(t, first)

		network.armed.Store(true)
		slow := goGet(ctx, c, key)
		slowLoad := loader.next(t)
		require.Equal(t, lease.Loading, lease.Parse(admin.Get(ctx, key).Val()).Hold, "one fault does not get round the lease")
		require.NoError(t, c.Invalidate(ctx, key))
		network.deliver(t)
		slowLoad.give("old")
		receive(t, slow)
		require.Empty(t, lease.Parse(admin.Get(ctx, key).Val()).Payload)

		later := goGet(ctx, c, key)
		loader.next(t).give("new")
		require.Equal(t, answer{value: "new"}, receive(t, later))
	})
	t.Run("of a write-through", func(t *testing.T) {
		rdb, network := behindLaggard(t, server.Addr)
		key := newKey()
		c := open(t, rdb, Config[string]{Load: tableOf("new", key).load})
		require.NoError(t, c.WriteThrough(ctx, newKey(), func(context.Context) (string, error) { return "row", nil }))

		network.armed.Store(true)
		require.NoError(t, c.WriteThrough(ctx, key, func(context.Context) (string, error) {
			require.NoError(t, c.Invalidate(ctx, key)) // for a later commit
			network.deliver(t)
			return "old", nil
		}))
		requireGet(t, c, key, "new")
	})
}
