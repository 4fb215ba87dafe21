package hotkey_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

type tenantKey struct{}

// tenantHook prefixes keys with the caller's tenant, and puts them back afterwards.
type tenantHook struct{}

func (tenantHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func prefixKey(ctx context.Context, cmd redis.Cmder) (restore func()) {
	tenant, ok := ctx.Value(tenantKey{}).(string)
	if !ok || !slices.Contains([]string{"get", "mget", "set"}, cmd.Name()) {
		return func() {}
	}
	key := cmd.Args()[1]
	cmd.Args()[1] = tenant + ":" + key.(string)
	return func() { cmd.Args()[1] = key }
}

func (tenantHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			defer prefixKey(ctx, cmd)()
		}
		return next(ctx, cmds)
	}
}

func (tenantHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer prefixKey(ctx, cmd)()
		return next(ctx, cmd)
	}
}

// hammerTenants has tenants read what they wrote under the same name, until done.
func hammerTenants(t *testing.T, rdb redis.UniversalClient, done func() bool) {
	t.Helper()
	redistest.Await(t, "the hook has decided", func() bool {
		finished := done()
		inParallel(12, func(worker int) {
			tenant := strconv.Itoa(worker % 3)
			ctx := context.WithValue(bg, tenantKey{}, tenant)
			assert.NoError(t, rdb.Set(ctx, "k", tenant, 0).Err())
			for range 50 {
				assert.Equal(t, tenant, rdb.Get(ctx, "k").Val())
			}
		})
		return finished || t.Failed()
	})
}

func TestATenantHookOnANodeIsNoticedByEveryKindOfRead(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	require.NoError(t, server.Client(t).MSet(bg, "a:k", "a", "b:k", "b").Err())
	for name, read := range map[string]func(context.Context, *redis.Ring) any{
		"MGET": func(ctx context.Context, ring *redis.Ring) any { return ring.MGet(ctx, "k", "{k}2").Val()[0] },
		"pipeline": func(ctx context.Context, ring *redis.Ring) any {
			cmds, _ := ring.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Get(ctx, "k").Err() })
			return cmds[0].(*redis.StringCmd).Val()
		},
	} {
		for _, addedFirst := range []bool{true, false} {
			ring := ringOf(server)(t)
			if addedFirst {
				ring.GetShardClients()[0].AddHook(tenantHook{})
			}
			h := attach(t, ring, cacheAll())
			if !addedFirst {
				ring.GetShardClients()[0].AddHook(tenantHook{})
			}
			inParallel(8, func(worker int) {
				tenant := []string{"a", "b"}[worker%2]
				for range 100 {
					assert.Equal(t, tenant, read(context.WithValue(bg, tenantKey{}, tenant), ring), name)
				}
			})
			redistest.Await(t, "the hook says why", func() bool { return metricOf(t, h, "count_only", "node_hook_rewrites") == 1 })
		}
	}
}

// insistingHook panics without a tenant.
type insistingHook struct{ tenantHook }

func (insistingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		_ = ctx.Value(tenantKey{}).(string)
		return next(ctx, cmd)
	}
}

func TestAnEarlierHookThatPanicsWithoutItsValueCrashesNothing(t *testing.T) {
	t.Parallel()
	rdb := redistest.Start(t).Client(t)
	rdb.AddHook(insistingHook{})
	h := attach(t, rdb, cacheAll())
	ctx := context.WithValue(bg, tenantKey{}, "a")
	require.NoError(t, h.Pin("k", time.Hour))
	redistest.Await(t, "a fill has met the panic", func() bool {
		require.Equal(t, redis.Nil, rdb.Get(ctx, "k").Err())
		return metricOf(t, h, "count_only", "hook_panicked") == 1
	})
}

func TestAHookOnTheWrongClientServesNothing(t *testing.T) {
	t.Parallel()
	right, wrong := redistest.Start(t).Client(t), redistest.Start(t).Client(t)
	right.Set(bg, "k", "right", 0)
	wrong.Set(bg, "k", "wrong", 0)
	h, err := hotkey.New(right, cacheAll())
	require.NoError(t, err)
	wrong.AddHook(redistest.Closing(t, h))
	require.NoError(t, h.Pin("k", maxStaleness))
	for _, addToRight := range []bool{false, true} {
		if addToRight {
			assert.Zero(t, metricOf(t, h, "requests_total", "local"))
			right.AddHook(h)
		}
		for range 100 {
			direct, _ := h.Get(bg, "k")
			require.Equal(t, []string{"right", "right", "wrong"}, []string{direct, right.Get(bg, "k").Val(), wrong.Get(bg, "k").Val()})
		}
	}
	pings, err := redistest.Calls(bg, right, "ping")
	require.NoError(t, err)
	assert.Less(t, pings, 50, "a lost probe is not repeated for each read")
}

func TestItOnlyCountsBesideTheBuiltInCache(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Start(t), &redis.Options{ClientSideCacheConfig: &redis.ClientSideCacheConfig{MaxEntries: 10}}, cacheAll())
	r.heat("k")
	for range 50 {
		r.get("k")
	}
	assert.Equal(t, 1.0, r.metric("count_only", "builtin_cache"))
	assert.Zero(t, r.metric("requests_total", "local"))
	assert.Positive(t, r.Hot()[0].Reads)
}

func TestStateLeftOnAPooledConnectionEndsServing(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]any{"QUEUED": {"multi"}, "": {"select", 1}} {
		r := rigOn(t, redistest.Start(t), &redis.Options{PoolSize: 1}, cacheAll())
		r.setOutside("k", "v")
		r.cached("k")
		require.NoError(t, r.rdb.Do(bg, args...).Err())
		assert.Equal(t, want, r.get("k"))
		assert.Equal(t, 1.0, r.metric("count_only", "connection_state"))
	}
}

func TestEveryKeyOfEveryCommandIsCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow, Threshold: 0.5, ByteThreshold: 1e9})
	for range 40 {
		r.rdb.MGet(bg, "r1", "r2")
		r.rdb.XRead(bg, &redis.XReadArgs{Streams: []string{"r3", "0"}, Block: -1})
		r.rdb.Do(bg, "GET", 4)
		r.rdb.MSet(bg, "w1", "value", "w2", "value")
		r.rdb.Eval(bg, "return 1", []string{"w3"}, "argument")
		r.rdb.Do(bg, "auth", "password")
		_, _ = r.rdb.TxPipelined(bg, func(p redis.Pipeliner) error { return p.Incr(bg, "w4").Err() })
	}
	var read, written []string
	for _, k := range r.Hot() {
		if k.Reads > 0 {
			read = append(read, k.Name)
		}
		if k.Writes > 0 {
			written = append(written, k.Name)
		}
	}
	assert.ElementsMatch(t, []string{"r1", "r2", "r3", "4"}, read)
	assert.ElementsMatch(t, []string{"w1", "w2", "w3", "w4"}, written)
}

func TestLargeValuesMakeKeysHotByBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{ByteThreshold: 1 << 20, Window: 2 * time.Second})
	big := strings.Repeat("x", 3<<20)
	r.setOutside("read", big)
	r.outside.HSet(bg, "hash", "f", big)
	r.rdb.MGet(bg, "small", "read")
	r.rdb.HGetAll(bg, "hash")
	r.rdb.MSet(bg, "written", big, "small", "v")
	var names []string
	for _, k := range r.Hot() {
		names = append(names, k.Name)
	}
	assert.ElementsMatch(t, []string{"read", "hash", "written"}, names)
	assert.Equal(t, 2.0, r.metric("oversized_replies_total"))
}

func TestASlowOrPanickingCallbackDelaysNothing(t *testing.T) {
	t.Parallel()
	events := make(chan hotkey.Event) // the callback blocks until the test takes its event
	r := newRig(t, hotkey.Config{Window: 50 * time.Millisecond, OnEvent: func(e hotkey.Event) {
		events <- e
		panic("in the callback")
	}})
	r.await("the key is hot", func() bool {
		inParallel(10, func(int) { r.get("k") })
		return r.metric("promotions_total") > 0
	})
	r.await("the key has cooled", func() bool { return len(r.Hot()) == 0 })
	heated, cooled := <-events, <-events
	assert.Equal(t, []hotkey.EventKind{hotkey.Heated, hotkey.Cooled}, []hotkey.EventKind{heated.Kind, cooled.Kind})
	assert.Equal(t, []string{"k", r.server.Addr}, []string{heated.Key.Name, heated.Key.Node})
	assert.GreaterOrEqual(t, heated.Key.Reads, 100.0)
}

func TestCloseStopsEverythingAndLeavesTheClientWorking(t *testing.T) {
	server := redistest.Start(t)
	rdb, outside := server.Client(t), server.Client(t)
	require.NoError(t, rdb.Ping(bg).Err())
	running := goleak.IgnoreCurrent()
	cfg := cacheAll()
	cfg.OnEvent, cfg.Fleet = func(hotkey.Event) {}, &hotkey.Fleet{Name: "f"}
	r := &rig{t: t, rdb: rdb, outside: outside, Hook: attach(t, rdb, cfg)}
	r.cached("k")
	stop := inBackground(t, 4, func() { assert.Equal(t, redis.Nil, rdb.Get(bg, "k").Err()) })
	require.NoError(t, r.Close())
	require.NoError(t, r.Close())
	stop()

	r.setOutside("k", "new")
	direct, err := r.Get(bg, "k")
	require.NoError(t, err)
	assert.Equal(t, []string{"new", "new"}, []string{direct, r.get("k")})
	assert.Empty(t, r.Hot())
	r.await("the link is gone", func() bool { return !strings.Contains(outside.ClientList(bg).Val(), "heatsink") })
	require.NoError(t, outside.Close())
	goleak.VerifyNone(t, running)
}
