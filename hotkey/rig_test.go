package hotkey_test

import (
	"bytes"
	"context"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// go-redis's own goroutines may sleep or redial for a while after Close.
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"),
		goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9.(*clusterStateHolder).LazyReload.func1"),
	)
}

var bg = context.Background()

// What the manual states.
const (
	maxWindow      = time.Minute
	maxStaleness   = 30 * 24 * time.Hour
	maxKeyBytes    = 1 << 10
	maxCopyBytes   = 256 << 10
	changeInterval = 50 * time.Millisecond
	linkName       = "heatsink-tracking"
	copyMarker     = ":~heatsink1:"
)

// cacheAll keeps entries for longer than any test takes, so that only the
// mechanism under test can end one.
func cacheAll() hotkey.Config {
	return hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: time.Hour}}}
}

func attach(t *testing.T, rdb redis.UniversalClient, cfg hotkey.Config) *hotkey.Hook {
	t.Helper()
	h, err := hotkey.New(rdb, cfg)
	require.NoError(t, err)
	rdb.AddHook(redistest.Closing(t, h))
	return h
}

// rig is a hooked client and an outside one, on the same data.
type rig struct {
	*hotkey.Hook
	t       *testing.T
	rdb     redis.UniversalClient
	outside redis.UniversalClient
	server  *redistest.Server // the first, if there are several
	wire    *wire
	warm    sync.Once
}

// noTracking is the arguments of a server on which only the hook's own
// bookkeeping can void an entry.
var noTracking = []string{"--user", "default", "on", "nopass", "~*", "&*", "+@all", "-client"}

func newRig(t *testing.T, cfg hotkey.Config, serverArgs ...string) *rig {
	t.Helper()
	return rigOn(t, redistest.Start(t, serverArgs...), &redis.Options{}, cfg)
}

func rigOn(t *testing.T, server *redistest.Server, opts *redis.Options, cfg hotkey.Config) *rig {
	t.Helper()
	r := &rig{t: t, server: server, wire: &wire{}}
	r.outside = redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, DB: opts.DB, Protocol: opts.Protocol}))
	if opts.Addr == "" {
		opts.Addr = server.Addr
	}
	opts.Dialer = r.wire.dial
	r.rdb = redistest.Closing(t, redis.NewClient(opts))
	r.Hook = attach(t, r.rdb, cfg)
	return r
}

func rigOf[C redis.UniversalClient](t *testing.T, server *redistest.Server, newClient func(testing.TB) C, cfg hotkey.Config) *rig {
	t.Helper()
	r := &rig{t: t, server: server, rdb: newClient(t), outside: newClient(t)}
	// Nodes that exist before the hook does must be found too.
	require.NoError(t, r.rdb.Exists(bg, "warm").Err())
	r.Hook = attach(t, r.rdb, cfg)
	return r
}

func ringOf(servers ...*redistest.Server) func(testing.TB) *redis.Ring {
	return func(tb testing.TB) *redis.Ring {
		addrs := map[string]string{}
		for i, server := range servers {
			addrs[string(rune('a'+i))] = server.Addr
		}
		return redistest.Closing(tb, redis.NewRing(&redis.RingOptions{Addrs: addrs}))
	}
}

// onEveryClient runs a test on each kind of client.
func onEveryClient(t *testing.T, cfg hotkey.Config, serverArgs []string, test func(t *testing.T, r *rig)) {
	for name, build := range map[string]func(t *testing.T) *rig{
		"resp3": func(t *testing.T) *rig { return newRig(t, cfg, serverArgs...) },
		"resp2-db3": func(t *testing.T) *rig {
			return rigOn(t, redistest.Start(t, serverArgs...), &redis.Options{Protocol: 2, DB: 3}, cfg)
		},
		"cluster": func(t *testing.T) *rig {
			c := redistest.StartCluster(t, 2, 0, serverArgs...)
			return rigOf(t, c.Primaries[0], c.Client, cfg)
		},
		"sentinel": func(t *testing.T) *rig {
			s := redistest.StartSentinel(t, serverArgs...)
			return rigOf(t, s.Primary, s.Client, cfg)
		},
		"ring": func(t *testing.T) *rig {
			a, b := redistest.Start(t, serverArgs...), redistest.Start(t, serverArgs...)
			return rigOf(t, a, ringOf(a, b), cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, build(t))
		})
	}
}

// heat pins keys. Its first call also sends one GET through Hook.Get, which has
// to find the hook's place in the client, so that what follows can be served.
func (r *rig) heat(keys ...string) {
	r.t.Helper()
	r.warm.Do(func() { _, _ = r.Get(hotkey.Fresh(bg), keys[0]) })
	for _, key := range keys {
		require.NoError(r.t, r.Pin(key, time.Hour))
	}
}

// hotKey returns nil for a key that is not hot.
func (r *rig) hotKey(key string) *hotkey.Key {
	for _, k := range r.Hot() {
		if k.Name == key {
			return &k
		}
	}
	return nil
}

// counted turns a hot key's rates back into counts, by the rate of a key that
// was read once. It needs a long Window.
func (r *rig) counted(key string) (reads, writes, bytes int) {
	r.t.Helper()
	yardstick := "yardstick:" + clock.Now().String()
	r.heat(yardstick)
	r.rdb.PTTL(bg, yardstick)
	rates := map[string]hotkey.Key{}
	for _, k := range r.Hot() {
		rates[k.Name] = k
	}
	require.Contains(r.t, rates, key)
	count := func(rate float64) int { return int(math.Round(rate / rates[yardstick].Reads)) }
	return count(rates[key].Reads), count(rates[key].Writes), count(rates[key].Bytes)
}

// cached makes key hot, and waits until GET is answered from memory, with no
// tracking link still connecting.
func (r *rig) cached(key string) {
	r.t.Helper()
	r.heat(key)
	r.await("the key is cached", func() bool {
		settled := r.metric("tracking_links") > 0 && r.metric("tracking_links", "connecting") == 0
		_, hit := r.lookUp(key)
		return settled && hit
	})
}

// hits returns how many requests memory answered during do.
func (r *rig) hits(do func()) int {
	before := r.metric("requests_total", "local")
	do()
	return int(r.metric("requests_total", "local") - before)
}

// lookUp is a GET that also reports whether memory answered.
func (r *rig) lookUp(key string) (value string, hit bool) {
	hit = r.hits(func() { value = r.get(key) }) > 0
	return value, hit
}

// requireUntilCached requires want of every GET, up to the first that memory
// answers. By then, a fill that was on its way has had its effect.
func (r *rig) requireUntilCached(key, want string) {
	r.t.Helper()
	r.await("the key is cached", func() bool {
		value, hit := r.lookUp(key)
		require.Equal(r.t, want, value)
		return hit
	})
}

// awaitTime waits for a reading of the clock.
func (r *rig) awaitTime(at time.Duration) {
	r.t.Helper()
	r.await("the time has come", func() bool { return clock.Now() > at })
}

// provoke repeats do until the trap has caught something. It runs apart, since
// its own command may travel with the one that is caught.
func (r *rig) provoke(tr *trap, do func()) {
	r.t.Helper()
	go func() {
		for !tr.sprung() && r.t.Context().Err() == nil {
			do()
			<-time.After(time.Millisecond)
		}
	}()
	r.await("the command is caught", tr.sprung)
}

func (r *rig) get(key string) string { return r.rdb.Get(bg, key).Val() }

func (r *rig) setOutside(key string, value any) {
	r.t.Helper()
	require.NoError(r.t, r.outside.Set(bg, key, value, 0).Err())
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	redistest.Await(r.t, what, done)
}

func (r *rig) calls(command string) int {
	r.t.Helper()
	n, err := redistest.Calls(bg, r.outside, command)
	require.NoError(r.t, err)
	return n
}

func (r *rig) metric(name string, labelValues ...string) float64 {
	r.t.Helper()
	return metricOf(r.t, r.Hook, name, labelValues...)
}

// metricOf adds up the series that have all the label values.
func metricOf(t *testing.T, h *hotkey.Hook, name string, labelValues ...string) (sum float64) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(h.Collector()))
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() != "hotkey_"+name {
			continue
		}
		for _, m := range family.GetMetric() {
			missing := slices.Clone(labelValues)
			for _, label := range m.GetLabel() {
				missing = slices.DeleteFunc(missing, func(value string) bool { return value == label.GetValue() })
			}
			if len(missing) == 0 {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// inParallel runs do on n goroutines and waits for them.
func inParallel(n int, do func(worker int)) {
	var workers sync.WaitGroup
	for worker := range n {
		workers.Go(func() { do(worker) })
	}
	workers.Wait()
}

// inBackground repeats do on n goroutines until stop is called or the test ends.
func inBackground(t *testing.T, n int, do func()) (stop func()) {
	var stopped atomic.Bool
	var workers sync.WaitGroup
	for range n {
		workers.Go(func() {
			for !stopped.Load() {
				do()
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		workers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// wire lets a test hold up single commands on their way.
type wire struct {
	mu    sync.Mutex
	traps []*trap
}

type trap struct {
	command  []byte
	atReply  bool
	caught   chan struct{}
	released chan struct{}
	release  func()
}

// holdReply holds the reply to the next such command, after the server has run it.
func (w *wire) holdReply(t *testing.T, command string) *trap { return w.hold(t, command, true) }

// holdRequest holds the next such command before the server sees it. The
// commands ahead of it in its pipeline go on.
func (w *wire) holdRequest(t *testing.T, command string) *trap { return w.hold(t, command, false) }

func (w *wire) hold(t *testing.T, command string, atReply bool) *trap {
	tr := &trap{command: []byte("\r\n" + command + "\r\n"), atReply: atReply, caught: make(chan struct{}), released: make(chan struct{})}
	tr.release = sync.OnceFunc(func() { close(tr.released) })
	t.Cleanup(tr.release)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.traps = append(w.traps, tr)
	return tr
}

func (tr *trap) sprung() bool {
	select {
	case <-tr.caught:
		return true
	default:
		return false
	}
}

func (tr *trap) spring() {
	close(tr.caught)
	<-tr.released
}

func (w *wire) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &wiredConn{Conn: conn, wire: w}, nil
}

type wiredConn struct {
	net.Conn
	wire *wire
	trap atomic.Pointer[trap]
}

func (c *wiredConn) Write(p []byte) (int, error) {
	var sprung *trap
	c.wire.mu.Lock()
	for i, tr := range c.wire.traps {
		if bytes.Contains(p, tr.command) {
			sprung, c.wire.traps = tr, append(c.wire.traps[:i], c.wire.traps[i+1:]...)
			break
		}
	}
	c.wire.mu.Unlock()
	if sprung != nil && sprung.atReply {
		c.trap.Store(sprung)
	} else if sprung != nil {
		ahead := 0
		before, _, _ := bytes.Cut(p, sprung.command)
		if end := bytes.LastIndex(before, []byte("\r\n*")); end >= 0 {
			ahead, _ = c.Conn.Write(p[:end+2]) // an error comes again below
		}
		sprung.spring()
		n, err := c.Conn.Write(p[ahead:])
		return ahead + n, err
	}
	return c.Conn.Write(p)
}

func (c *wiredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		if tr := c.trap.Swap(nil); tr != nil {
			tr.spring()
		}
	}
	return n, err
}

// syncBuffer collects a log.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *syncBuffer) await(t *testing.T, text string) {
	t.Helper()
	redistest.Await(t, "the log says "+text, func() bool { return strings.Contains(b.String(), text) })
}
