package hotkey_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const outageMaxStale = 200 * time.Millisecond

// outageRig has "k" cached as "v", behind a proxy.
func outageRig(t *testing.T, staleIfError, ttl time.Duration, opts *redis.Options) (*rig, *redistest.Proxy) {
	t.Helper()
	server := redistest.Start(t, "--user", "app", "on", ">pw", "~*", "+@all")
	proxy := redistest.StartProxy(t, server)
	opts.Addr, opts.Username, opts.Password, opts.MaxRetries = proxy.Addr, "app", "pw", -1
	r := rigOn(t, server, opts, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: outageMaxStale, StaleIfError: staleIfError}}})
	r.cached("warm-up")
	require.NoError(t, r.outside.Set(bg, "k", "v", ttl).Err())
	r.cached("k")
	return r, proxy
}

func TestStaleIfErrorCoversAnUnreachableOrSilentServer(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Proxy){"down": (*redistest.Proxy).Refuse, "silent": (*redistest.Proxy).Silence} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With no timeout, a caller that waited for the server would hang the test.
			r, proxy := outageRig(t, time.Hour, 0, &redis.Options{ReadTimeout: -1})
			fail(proxy)
			r.await("stale answers are given", func() bool {
				require.Equal(t, "v", r.get("k"))
				return r.metric("requests_total", "stale") > 20
			})
			assert.Equal(t, []any{"v"}, r.rdb.MGet(bg, "k").Val())
			cmds, err := r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { return p.Get(bg, "k").Err() })
			require.NoError(t, err)
			assert.Equal(t, "v", cmds[0].(*redis.StringCmd).Val())

			ctx, cancel := context.WithCancel(bg)
			cancel()
			require.ErrorIs(t, r.rdb.Get(ctx, "k").Err(), context.Canceled)
			proxy.Refuse()
			require.Error(t, r.rdb.Get(hotkey.Fresh(bg), "k").Err())

			r.setOutside("k", "recovered")
			proxy.Reset()
			r.await("the server answers again", func() bool { return r.get("k") == "recovered" })
		})
	}
}

func TestStaleIfErrorEnds(t *testing.T) {
	t.Parallel()
	failing := func(r *rig) func() bool { return func() bool { return r.get("k") == "" } }
	t.Run("when it is used up", func(t *testing.T) {
		t.Parallel()
		r, proxy := outageRig(t, 300*time.Millisecond, 0, &redis.Options{})
		proxy.Refuse()
		r.awaitWithin(outageMaxStale+300*time.Millisecond, failing(r))
	})
	t.Run("at the key's TTL", func(t *testing.T) {
		t.Parallel()
		r, proxy := outageRig(t, time.Hour, 2*time.Second, &redis.Options{})
		proxy.Refuse()
		r.awaitWithin(max(r.outside.PTTL(bg, "k").Val(), 0)+2*time.Millisecond, failing(r))
	})
	t.Run("at an own write, which may have landed", func(t *testing.T) {
		t.Parallel()
		r, proxy := outageRig(t, time.Hour, 0, &redis.Options{})
		proxy.Refuse()
		require.Error(t, r.rdb.Set(bg, "k", "new", 0).Err())
		r.awaitWithin(0, failing(r))
	})
	t.Run("at a reported change", func(t *testing.T) {
		redistest.NeedsTracking(t)
		t.Parallel()
		r, proxy := outageRig(t, time.Hour, 0, &redis.Options{})
		r.awaitTrackedKeys(2)
		r.setOutside("k", "new")
		r.await("the change is reported", func() bool { return r.metric("invalidations_total", "tracking") > 0 })
		proxy.Refuse()
		r.await("the link has had its last word", func() bool { return r.metric("tracking_links", "down") == 1 })
		assert.NotEqual(t, "v", r.get("k"))
	})
	t.Run("at an authentication error", func(t *testing.T) {
		t.Parallel()
		r, proxy := outageRig(t, time.Hour, 0, &redis.Options{})
		require.NoError(t, r.outside.ACLSetUser(bg, "app", "resetpass", ">other").Err())
		proxy.Reset()
		r.await("reads are refused", func() bool { return redis.IsAuthError(r.rdb.Get(bg, "k").Err()) })
		proxy.Refuse()
		r.awaitWithin(0, failing(r))
	})
}

func TestWithoutStaleIfErrorAnOutageIsAnError(t *testing.T) {
	t.Parallel()
	r, proxy := outageRig(t, 0, 0, &redis.Options{})
	proxy.Refuse()
	r.awaitWithin(outageMaxStale, func() bool { return r.rdb.Get(bg, "k").Err() != nil })
}
