package outage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestErrorReplies(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	for text, want := range map[string]bool{
		"LOADING Redis is loading": true, "BUSY Redis is busy running a script": true, "CLUSTERDOWN down": true,
		"MASTERDOWN Link with MASTER is down": true, "TRYAGAIN Multiple keys": true, "ERR max number of clients reached": true,
		"upstream failure": true, "no upstream host": true, "ERR redis temporary failure": true, "ERR Connection refused": true,

		"NOAUTH required": false, "NOPERM no": false, "WRONGPASS no": false, "WRONGTYPE no": false, "BUSYKEY exists": false,
		"OOM command not allowed": false, "READONLY replica": false, "ERR unknown command 'upstream failure'": false,
		"ERR redis: all ring shards are down": false,
	} {
		err := rdb.Eval(t.Context(), "return {err = ARGV[1]}", nil, text).Err()
		require.ErrorContains(t, err, text)
		assert.Equal(t, want, Answer(text), text)
		assert.Equal(t, want, Is(fmt.Errorf("wrapped: %w", err)), text)
	}
}

func TestErrorsOfTheClient(t *testing.T) {
	for _, err := range []error{io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded, redis.ErrPoolTimeout, redis.ErrPoolExhausted} {
		assert.True(t, Is(err), err)
	}
	badCertificate := &net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")}
	for _, err := range []error{nil, redis.Nil, redis.ErrClosed, context.Canceled, errors.New("a hook's"), badCertificate} {
		assert.False(t, Is(err), err)
	}
}

func TestMarkKeepsTheCause(t *testing.T) {
	cause := errors.New("the limiter is open")
	err := fmt.Errorf("wrapped: %w", Mark(cause))
	assert.True(t, Is(err))
	assert.ErrorIs(t, err, cause)
	assert.EqualError(t, err, "wrapped: the limiter is open")
}

func TestClientsWithNoServerToAsk(t *testing.T) {
	server := redistest.Start(t)
	server.Kill()
	failure := func(rdb redis.UniversalClient) error { return rdb.Get(t.Context(), "k").Err() }
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}, HeartbeatFrequency: time.Millisecond, MaxRetries: -1, DialerRetries: 1})
	redistest.Await(t, "the ring to drop its shard", func() bool { return ring.Len() == 0 })
	for text, rdb := range map[string]redis.UniversalClient{
		"refused":     redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, DialerRetries: 1}),
		"sentinels":   redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "m", SentinelAddrs: []string{server.Addr}, MaxRetries: -1, DialerRetries: 1}),
		"ring shards": ring,
		"no nodes":    redis.NewClusterClient(&redis.ClusterOptions{}),
	} {
		err := failure(redistest.Closing(t, rdb))
		assert.ErrorContains(t, err, text)
		assert.True(t, Is(err), err)
	}
}
