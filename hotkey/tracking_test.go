package hotkey_test

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

// requireTracked shows that a cached key follows outside writes, which under
// cacheAll only tracking can bring about.
func (r *rig) requireTracked(key string) {
	r.t.Helper()
	for range 2 {
		r.await("tracking is up", func() bool {
			r.cached(key)
			view, _ := r.page()
			_, hit := r.lookUp(key)
			return view.Tracking[r.hotKey(key).Node] == "up" && hit
		})
		want := clock.Now().String()
		r.await("the write is taken", func() bool { return r.outside.Set(bg, key, want, 0).Err() == nil })
		r.await("the write is visible", func() bool { return r.get(key) == want })
	}
}

// watched is cached, and waits until the one server's answer to the wish to
// track the key has arrived. A link is answered in order.
func (r *rig) watched(key string) {
	r.t.Helper()
	r.cached(key)
	r.requireTracked("barrier")
	r.cached(key)
}

func (r *rig) awaitTrackedKeys(n int) {
	r.t.Helper()
	r.await("the server tracks the keys", func() bool {
		return r.outside.(*redis.Client).InfoMap(bg, "stats").Item("Stats", "tracking_total_keys") == strconv.Itoa(n)
	})
}

func TestTrackingDropsChangedEntries(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	onEveryClient(t, cacheAll(), nil, func(t *testing.T, r *rig) {
		for _, key := range []string{"a", "b", "\xff\r\n"} {
			r.requireTracked(key)
		}
		assert.Positive(t, r.metric("invalidations_total", "tracking"))
		for _, k := range r.Hot() {
			opts := redis.Options{Addr: k.Node}
			if single, ok := r.rdb.(*redis.Client); ok {
				opts.DB = single.Options().DB
			}
			owner := redistest.Closing(t, redis.NewClient(&opts))
			require.EqualValues(t, 1, owner.Exists(bg, k.Name).Val())
			r.cached(k.Name)
			defer func() {
				require.NoError(t, owner.FlushAll(bg).Err())
				r.await("the flush is visible", func() bool { return r.get(k.Name) == "" })
			}()
		}
	})
}

func TestAKeyThatKeepsChangingStaysCached(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	r := newRig(t, cacheAll())
	r.cached("stock")
	start, fills := clock.Now(), r.metric("local_fills_total")
	for i := range 2000 {
		r.setOutside("stock", i)
		r.get("stock")
	}
	// A slow link can cost a second fill in an interval.
	assert.LessOrEqual(t, r.metric("local_fills_total")-fills, 2*float64((clock.Now()-start)/changeInterval+2))
	r.await("the last write is visible", func() bool { return r.get("stock") == strconv.Itoa(1999) })
}

func TestAWriteWhileTheLinkIsDownIsNotMissed(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	r := newRig(t, cacheAll())
	r.watched("k")
	reconnect := r.wire.holdRequest(t, "TRACKING")
	require.NoError(t, r.outside.ClientKillByFilter(bg, "type", "normal", "skipme", "yes").Err())
	<-reconnect.caught
	assert.Zero(t, r.hits(func() { r.get("k") }), "entries of a broken link")
	r.cached("k")
	r.setOutside("k", "unreported")
	reconnect.release()
	r.await("the write is visible", func() bool { return r.get("k") == "unreported" })
	r.requireTracked("k")
}

type rotatingCredentials struct {
	mu        sync.Mutex
	password  string
	listeners map[auth.CredentialsListener]bool
}

func (p *rotatingCredentials) Subscribe(l auth.CredentialsListener) (auth.Credentials, auth.UnsubscribeFunc, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners[l] = true
	return auth.NewBasicCredentials("app", p.password), func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.listeners, l)
		return nil
	}, nil
}

func (p *rotatingCredentials) rotate(password string) {
	p.mu.Lock()
	p.password = password
	listeners := slices.Collect(maps.Keys(p.listeners))
	p.mu.Unlock()
	for _, l := range listeners {
		l.OnNext(auth.NewBasicCredentials("app", password))
	}
}

func TestTrackingWithTLSAndEveryKindOfCredentials(t *testing.T) {
	t.Parallel()
	server, cert := redistest.StartTLS(t, "--requirepass", "root-secret", "--user", "app", "on", ">s3cret", ">rotated", "~*",
		"+@read", "+@write", "+ping", "+client|tracking")
	rotating := &rotatingCredentials{password: "s3cret", listeners: map[auth.CredentialsListener]bool{}}
	for name, opts := range map[string]*redis.Options{
		"user":     {Username: "app", Password: "s3cret"},
		"provider": {CredentialsProvider: func() (string, string) { return "app", "s3cret" }},
		"context provider": {CredentialsProviderContext: func(context.Context) (string, string, error) {
			return "app", "s3cret", nil
		}},
		"streaming provider": {StreamingCredentialsProvider: rotating},
	} {
		t.Run(name, func(t *testing.T) {
			var log syncBuffer
			cfg := cacheAll()
			cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
			opts.Addr, opts.TLSConfig = server.Addr, cert.Config
			r := &rig{t: t, rdb: redistest.Closing(t, redis.NewClient(opts))}
			r.outside = redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, TLSConfig: cert.Config, Username: "app", Password: "s3cret"}))
			r.Hook = attach(t, r.rdb, cfg)
			r.requireTracked("k")
			if opts.StreamingCredentialsProvider != nil {
				rotating.rotate("rotated")
				log.await(t, "other credentials")
				r.requireTracked("k")
			}
			assert.NotContains(t, log.String(), "s3cret")
		})
	}
}
