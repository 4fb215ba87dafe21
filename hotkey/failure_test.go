package hotkey_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func staleForAnHour() hotkey.Config {
	return hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: outageMaxStale, StaleIfError: time.Hour}}}
}

// requireStale requires "v" of every read of "k", until many were stale answers.
func (r *rig) requireStale() {
	r.t.Helper()
	r.await("stale answers are given", func() bool {
		value, err := r.rdb.Get(bg, "k").Result()
		require.NoError(r.t, err)
		require.Equal(r.t, "v", value)
		return r.metric("requests_total", "stale") > 20
	})
}

// proxiedConn plays a proxy that has lost its server: while failing is set, the
// reads of "k" get an error with that text.
type proxiedConn struct {
	net.Conn
	failing *atomic.Bool
	text    string
}

func (c proxiedConn) Write(p []byte) (int, error) {
	encode := func(args ...string) []byte {
		command := fmt.Appendf(nil, "*%d\r\n", len(args))
		for _, arg := range args {
			command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(arg), arg)
		}
		return command
	}
	sent := p
	if c.failing.Load() {
		for _, read := range []string{"get", "pttl"} {
			sent = bytes.ReplaceAll(sent, encode(read, "k"), encode("eval", "return {err = ARGV[1]}", "0", c.text))
		}
	}
	_, err := c.Conn.Write(sent)
	return len(p), err
}

func TestStaleIfErrorCoversAProxyThatHasLostItsServer(t *testing.T) {
	t.Parallel()
	for text, covered := range map[string]bool{
		"upstream failure": true, "no upstream host": true, "ERR redis temporary failure": true,
		"ERR unknown command": false, "NOPERM no permission for the key 'upstream failure'": false,
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t, noTracking...)
			var failing atomic.Bool
			r := hooked(t, redistest.Closing(t, redis.NewClient(&redis.Options{
				Addr: server.Addr,
				Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := new(net.Dialer).DialContext(ctx, network, addr)
					return proxiedConn{conn, &failing, text}, err
				},
			})), staleForAnHour())
			require.NoError(t, r.rdb.Set(bg, "k", "v", 0).Err())
			r.cached("k")
			failing.Store(true)
			require.EqualError(t, r.rdb.Get(hotkey.Fresh(bg), "k").Err(), text)
			if covered {
				r.requireStale()
				return
			}
			r.await("reads fail", func() bool { return r.rdb.Get(bg, "k").Err() != nil })
		})
	}
}

var errBreakerOpen = errors.New("too many failures of late")

// breaker is a redis.Limiter.
type breaker struct{ open atomic.Bool }

func (b *breaker) Allow() error {
	if b.open.Load() {
		return errBreakerOpen
	}
	return nil
}

func (*breaker) ReportResult(error) {}

func TestStaleIfErrorCoversAnOpenLimiter(t *testing.T) {
	t.Parallel()
	for name, newClient := range map[string]func(addr string, b *breaker) redis.UniversalClient{
		"client": func(addr string, b *breaker) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: addr, Limiter: b})
		},
		"ring": func(addr string, b *breaker) redis.UniversalClient {
			return redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addr}, Limiter: b})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, b := redistest.Start(t, noTracking...), &breaker{}
			r := hooked(t, redistest.Closing(t, newClient(server.Addr, b)), staleForAnHour())
			r.outside = server.Client(t)
			r.setOutside("k", "v")
			r.cached("k")
			b.open.Store(true)
			require.ErrorIs(t, r.rdb.Get(hotkey.Fresh(bg), "k").Err(), errBreakerOpen)
			r.requireStale()

			r.setOutside("k", "recovered")
			b.open.Store(false)
			r.await("the server answers again", func() bool { return r.get("k") == "recovered" })
		})
	}
}

func TestStaleIfErrorDoesNotCoverACredentialsProvidersError(t *testing.T) {
	t.Parallel()
	for name, limiter := range map[string]redis.Limiter{"alone": nil, "beside a closed limiter": &breaker{}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var revoked atomic.Bool
			errRevoked := errors.New("the token is revoked")
			r, proxy := outageRig(t, time.Hour, 0, &redis.Options{
				Limiter: limiter,
				CredentialsProviderContext: func(context.Context) (user, password string, err error) {
					if revoked.Load() {
						return "", "", errRevoked
					}
					return "app", "pw", nil
				},
			})
			revoked.Store(true)
			proxy.Reset()
			r.await("reads fail", func() bool { return errors.Is(r.rdb.Get(bg, "k").Err(), errRevoked) })
			r.keepDoing(2*outageMaxStale, func() { require.Error(t, r.rdb.Get(bg, "k").Err()) })
		})
	}
}

func TestASlowCopyLeavesAShortDeadlineTimeForTheKey(t *testing.T) {
	t.Parallel()
	// failedReads needs a new hook each time, since one rests a slow shard for seconds.
	failedReads := func(t *testing.T, contextTimeouts bool) (failed int) {
		proxies := []*redistest.Proxy{redistest.StartProxy(t, redistest.Start(t)), redistest.StartProxy(t, redistest.Start(t))}
		r := hooked(t, redistest.Closing(t, redis.NewRing(&redis.RingOptions{
			Addrs:                 map[string]string{"a": proxies[0].Addr, "b": proxies[1].Addr},
			ContextTimeoutEnabled: contextTimeouts, HeartbeatFrequency: time.Hour,
		})), copiesOnly())
		require.NoError(t, r.rdb.Set(bg, "k", "v", 0).Err())
		r.spread("k", func() { r.get("k") })
		proxies[slices.IndexFunc(proxies, func(p *redistest.Proxy) bool { return p.Addr != r.hotKey("k").Node })].Silence()
		for range 40 {
			ctx, cancel := context.WithTimeout(bg, 80*time.Millisecond)
			if r.rdb.Get(ctx, "k").Val() != "v" {
				failed++
			}
			cancel()
		}
		return failed
	}
	for _, contextTimeouts := range []bool{false, true} {
		t.Run(fmt.Sprint("ContextTimeoutEnabled=", contextTimeouts), func(t *testing.T) {
			t.Parallel()
			// A stall of the machine misses the deadline too, so one good run is enough.
			failed := failedReads(t, contextTimeouts)
			for run := 0; failed > 0 && run < 4; run++ {
				failed = failedReads(t, contextTimeouts)
			}
			assert.Zero(t, failed)
		})
	}
}
