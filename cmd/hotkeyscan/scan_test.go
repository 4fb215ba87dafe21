package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

const (
	hostileName = "h\x1b[2J\n\"\\x41\xff\u202e] \"{a"
	secretValue = "hunter2-value"
)

type scanResult struct {
	status         int
	stdout, stderr string
}

type scanReport struct {
	Version  int
	Complete bool
	Notes    []string
	Nodes    []heat.Node
	Tags     []heat.Tag
	Patterns []heat.Pattern
	Keys     []struct {
		heat.Key
		Text  string `json:"key"`
		Exact []byte `json:"key_base64"`
	}
}

// runScan always names the address, so that no test can reach the default server.
func runScan(ctx context.Context, addr, words string) scanResult {
	var stdout, stderr bytes.Buffer
	args := append([]string{"-u", "redis://" + addr}, strings.Fields(words)...)
	return scanResult{cli.Run(ctx, newRoot(), args, strings.NewReader(""), &stdout, &stderr), stdout.String(), stderr.String()}
}

func scanJSON(t *testing.T, status int, addr, words string) (r scanReport) {
	t.Helper()
	result := runScan(t.Context(), addr, "--format json --duration 1s "+words)
	require.Equal(t, status, result.status, result.stderr)
	require.NoError(t, json.Unmarshal([]byte(result.stdout), &r))
	return r
}

// keepSending sends pipelines until the test ends, and returns their count.
func keepSending(t *testing.T, rdb redis.Cmdable, fill func(context.Context, redis.Pipeliner)) *atomic.Int64 {
	var sent atomic.Int64
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	group.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; sent.Add(1) {
			_, _ = rdb.Pipelined(ctx, func(p redis.Pipeliner) error { fill(ctx, p); return nil })
			_ = clock.Sleep(ctx, time.Millisecond)
		}
	})
	redistest.Await(t, "traffic", func() bool { return sent.Load() > 0 })
	return &sent
}

func keepReading(t *testing.T, rdb redis.Cmdable, key string) {
	keepSending(t, rdb, func(ctx context.Context, p redis.Pipeliner) {
		for range 10 {
			p.Get(ctx, key)
		}
	})
}

func TestAKeyWithATwentiethAmongAMillionIsNamedWithItsRate(t *testing.T) {
	s := redistest.Start(t, redistest.DebugArgs()...)
	rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: time.Minute}))
	require.NoError(t, rdb.Do(t.Context(), "DEBUG", "POPULATE", 1_000_000).Err())
	random := rand.New(rand.NewPCG(1, 2))
	sent := keepSending(t, rdb, func(ctx context.Context, p redis.Pipeliner) {
		for i := range 100 {
			if i%20 == 0 {
				p.Get(ctx, "key:77")
			} else {
				p.Get(ctx, "key:"+strconv.Itoa(random.IntN(1_000_000)))
			}
		}
	})
	before, start := sent.Load(), time.Now()
	r := scanJSON(t, 0, s.Addr, "--duration 3s")
	truth := 5 * float64(sent.Load()-before) / time.Since(start).Seconds()

	k := r.Keys[0]
	for _, other := range r.Keys[1:] { // HOTKEYS may blame one for a long pause
		assert.Zero(t, other.Rate, other.Text)
	}
	assert.Equal(t, "key:77", k.Text)
	assert.InEpsilon(t, truth, k.Rate, 0.25)
	assert.InEpsilon(t, 0.05, k.Share, 0.25)
	assert.Equal(t, s.Knows(t, "hotkeys"), k.Method == heat.HotKeys)
	assert.Less(t, r.Nodes[0].Sampled, 30_000)
}

func TestAKeyIsDescribedAndNoOutputHoldsAValue(t *testing.T) {
	s := redistest.Start(t, "--requirepass", secretValue)
	rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: s.Addr, Password: secretValue, DB: 3}))
	keepSending(t, rdb, func(ctx context.Context, p redis.Pipeliner) {
		p.HSet(ctx, hostileName, secretValue, secretValue)
		for range 3 {
			p.HGet(ctx, hostileName, secretValue)
		}
		p.MSet(ctx, "{cart}:"+strconv.Itoa(rand.Int()), secretValue, "{cart}:"+strconv.Itoa(rand.Int()), secretValue)
		p.Do(ctx, "AUTH", secretValue)
		p.Echo(ctx, secretValue)
		p.Eval(ctx, "return 1", nil, secretValue)
	})
	addr := ":" + secretValue + "@" + s.Addr
	r := scanJSON(t, 0, addr, "")
	k := r.Keys[0]
	for _, other := range r.Keys[1:] { // HOTKEYS may blame one for a long pause
		assert.Zero(t, other.Rate, other.Text)
	}
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(hostileName)))[:12]
	assert.Equal(t, []any{1, hostileName, id, 3, "hash", s.Addr}, []any{r.Version, string(k.Exact), k.ID, k.DB, k.Type, k.Node})
	assert.Positive(t, *k.Bytes)
	assert.InEpsilon(t, 3, k.Reads/k.Writes, 0.2)
	assert.Equal(t, []string{"hget", "hset", "127.0.0.1"}, []string{k.Commands[0].Name, k.Commands[1].Name, k.Clients[0].Name})
	require.Len(t, r.Tags, 1)
	assert.Equal(t, "cart", r.Tags[0].Tag)
	assert.InEpsilon(t, k.Writes, r.Tags[0].Rate, 0.2)
	assert.Equal(t, "{cart}:*", r.Patterns[1].Pattern)
	assert.InEpsilon(t, 2*k.Writes, r.Patterns[1].Rate, 0.2)
	assert.Empty(t, scanJSON(t, 0, addr, "-n 2 --duration 500ms").Keys)

	for words, named := range map[string]bool{"": true, "--format json": true, "--format prometheus": false, "--format prometheus --show-keys": true} {
		out := runScan(t.Context(), addr, "--duration 500ms "+words)
		assert.Contains(t, out.stdout, id, words)
		assert.NotContains(t, out.stdout+out.stderr, "hunter2", words)
		assert.NotContains(t, out.stdout, "\x1b", words)
		assert.Equal(t, named, strings.Contains(out.stdout, "x1b"), words)
		assert.Equal(t, named, strings.Contains(out.stdout, "cart"), words)
		if strings.Contains(words, "prometheus") {
			problems, err := promlint.New(strings.NewReader(out.stdout)).Lint()
			require.NoError(t, err)
			assert.Empty(t, problems)
		}
	}
}

func TestReplicasAreWatchedToo(t *testing.T) {
	t.Run("cluster", func(t *testing.T) {
		c := redistest.StartCluster(t, 3, 1)
		rdb := c.Client(t)
		require.NoError(t, rdb.Set(t.Context(), "b", 1, 0).Err())
		require.Same(t, c.Primaries[0], c.Owner(t, "b"))
		redistest.AwaitCaughtUp(t, c.Primaries[0].Client(t), c.Replicas[0].Client(t))
		redistest.Await(t, "the replica to be listed", func() bool {
			return len(c.Primaries[1].Client(t).ClusterSlots(t.Context()).Val()[0].Nodes) == 2
		})
		keepReading(t, rdb, "a")
		keepSending(t, c.Replicas[0].Client(t), func(ctx context.Context, p redis.Pipeliner) {
			p.ReadOnly(ctx)
			p.Get(ctx, "b")
		})
		r := scanJSON(t, 0, c.Primaries[1].Addr, "")
		assert.Len(t, r.Nodes, 4)
		var found []string
		for _, k := range r.Keys {
			found = append(found, k.Text+" "+k.Type+" "+k.Node)
		}
		assert.ElementsMatch(t, []string{"a none " + c.Owner(t, "a").Addr, "b string " + c.Replicas[0].Addr}, found)
	})
	t.Run("sentinel", func(t *testing.T) {
		s := redistest.StartSentinel(t)
		keepReading(t, s.Replica.Client(t), "k")
		r := scanJSON(t, 0, s.Sentinel.Addr, "")
		require.Len(t, r.Keys, 1)
		assert.Equal(t, s.Replica.Addr, r.Keys[0].Node)
		assert.True(t, r.Nodes[0].Replica)

		s.Primary.Kill()
		assert.Len(t, scanJSON(t, cli.ExitIncomplete, s.Sentinel.Addr, "").Keys, 1)
	})
}

func TestEachNodeIsSeenAsWellAsItAllows(t *testing.T) {
	s := redistest.Start(t)
	rdb, ctx := s.Client(t), t.Context()
	require.NoError(t, rdb.MSet(ctx, "hot", "v", "cold", "v").Err())
	keepReading(t, rdb, "hot")
	as := func(user, rules string) string {
		require.NoError(t, rdb.ACLSetUser(ctx, user, strings.Fields("on >pw ~* "+rules)...).Err())
		return user + ":pw@" + s.Addr
	}
	expect := func(method heat.Method, addr, words string) heat.Key {
		r := scanJSON(t, 0, addr, words)
		require.Len(t, r.Keys, 1)
		assert.Equal(t, "hot", r.Keys[0].Text)
		assert.Equal(t, method, r.Keys[0].Method)
		assert.Equal(t, []heat.Method{method}, r.Nodes[0].Methods)
		return r.Keys[0].Key
	}
	app := as("app", "+@all -@admin")
	out := runScan(ctx, app, "")
	assert.Equal(t, cli.ExitIncomplete, out.status)
	assert.Contains(t, out.stdout, heat.ACL)
	assert.NotContains(t, out.stdout, "No key stands out")

	_, advised, _ := strings.Cut(heat.ACL, "~*")
	assert.Equal(t, "string", expect(heat.Monitor, as("advised", advised), "").Type)
	assert.Positive(t, expect(heat.Monitor, as("bare", "+monitor"), "").Rate)
	if s.Knows(t, "hotkeys") {
		k := expect(heat.HotKeys, as("tracker", "+@all -monitor"), "")
		assert.True(t, k.Rough)
		assert.Greater(t, k.NetShare, 0.5)
	}
	require.NoError(t, rdb.ConfigSet(ctx, "maxmemory-policy", "allkeys-lfu").Err())
	require.NoError(t, rdb.Del(ctx, "cold").Err())
	require.NoError(t, rdb.Set(ctx, "cold", "v", 0).Err())
	redistest.Await(t, "the counter to rise", func() bool { return rdb.ObjectFreq(ctx, "hot").Val() > 8 })
	assert.Zero(t, expect(heat.LFU, app, "").Rate)
}

func TestWatchOutlastsARestartAndEndsWithCtrlC(t *testing.T) {
	s := redistest.Start(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	screen, out := io.Pipe()
	status := make(chan int, 1)
	go func() {
		args := strings.Fields("--watch --format json --duration 500ms -u redis://" + s.Addr)
		status <- cli.Run(ctx, newRoot(), args, nil, out, io.Discard)
		_ = out.Close()
	}()
	reports := json.NewDecoder(screen)
	await := func(complete bool) {
		for r := (scanReport{Complete: !complete}); r.Complete != complete; {
			require.NoError(t, reports.Decode(&r))
		}
	}
	await(true)
	s.Kill()
	await(false)
	s.Restart(t)
	await(true)
	interrupt()
	_, _ = io.Copy(io.Discard, screen)
	assert.Zero(t, <-status)
}

func TestBadScanFlagsAreRefused(t *testing.T) {
	s := redistest.Start(t)
	for _, words := range []string{"--format csv", "--duration 1ms", "--duration 2d", "--top 0", "--top 201", "--method top", "--method=", "--watch --format prometheus", "hunter2"} {
		out := runScan(t.Context(), s.Addr, words)
		assert.Equal(t, cli.ExitUsage, out.status, words)
		assert.NotContains(t, out.stderr, "hunter2")
	}
}
