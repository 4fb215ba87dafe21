package bigkey

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

// small are thresholds that keep the tests' keys quick to make.
var small = Thresholds{MinSize: 64 << 10, MinElements: 300}

const oddName = "odd\x00\xff\n\x1b[31m \"name\\"

// node is a server and an administrator's client.
type node struct {
	*redistest.Server
	*redis.Client
}

func start(t *testing.T, args ...string) node {
	t.Helper()
	return on(t, redistest.Start(t, redistest.DebugArgs(args...)...))
}

func on(t *testing.T, s *redistest.Server) node { return node{s, s.Client(t)} }

func (n node) db(t *testing.T, db int) *redis.Client {
	return redistest.Closing(t, redis.NewClient(&redis.Options{Addr: n.Addr, DB: db}))
}

func at(addr string) Server { return Server{Addr: addr, MaxLoad: 100} }

// user makes an ACL user, and returns the server as that user.
func (n node) user(t *testing.T, rules string) Server {
	t.Helper()
	do(t, n, "ACL SETUSER limited reset on >secret "+rules)
	return Server{Addr: n.Addr, Username: "limited", Password: "secret", MaxLoad: 100}
}

// do runs a command whose first words are given as one string.
func do(t *testing.T, rdb redis.UniversalClient, words string, more ...any) any {
	t.Helper()
	var args []any
	for word := range strings.FieldsSeq(words) {
		args = append(args, word)
	}
	reply, err := rdb.Do(t.Context(), append(args, more...)...).Result()
	require.NoError(t, err, words)
	return reply
}

// fill adds n elements to a key of the type.
func fill(t *testing.T, rdb redis.UniversalClient, keyType, key string, n int) {
	t.Helper()
	add := map[string]string{
		"hash": "'HSET', KEYS[1], 'f' .. i, 'v\\0' .. i", "set": "'SADD', KEYS[1], 'm' .. i", "list": "'RPUSH', KEYS[1], 'e' .. i % 97",
		"zset": "'ZADD', KEYS[1], i % 50 / 3, 'm' .. i", "stream": "'XADD', KEYS[1], i .. '-1', 'a', i, 'b', ''",
		"string": "'APPEND', KEYS[1], string.rep(string.char(i % 256), 1024)",
	}[keyType]
	require.NoError(t, rdb.Eval(t.Context(), "for i = 1, ARGV[1] do redis.call("+add+") end return 0", []string{key}, n).Err())
}

var types = []string{"string", "hash", "set", "list", "zset", "stream"}

// plant makes a big key of each type, two with awkward names, and ordinary keys. It returns the big ones' names.
func plant(t *testing.T, rdb redis.UniversalClient) []string {
	t.Helper()
	names := []string{"", oddName}
	for _, name := range names {
		fill(t, rdb, "set", name, 400)
	}
	for _, keyType := range types {
		fill(t, rdb, keyType, "big:"+keyType, 1500)
		fill(t, rdb, keyType, "small:"+keyType, 3)
		names = append(names, "big:"+keyType)
	}
	populate(t, rdb, 300)
	return names
}

func populate(t *testing.T, rdb redis.UniversalClient, n int) {
	t.Helper()
	pipe := rdb.Pipeline()
	for i := range n {
		pipe.Set(t.Context(), "user:"+strconv.Itoa(i), "x", 0)
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
}

// setIdle makes a key look unused for that many seconds.
func setIdle(t *testing.T, rdb redis.UniversalClient, key string, seconds int) {
	t.Helper()
	do(t, rdb, "RESTORE", key, 0, do(t, rdb, "DUMP", key), "REPLACE", "IDLETIME", seconds)
}

func (n node) hasNoTouch(t *testing.T) bool {
	return n.Do(t.Context(), "CLIENT", "NO-TOUCH", "OFF").Err() == nil
}

func (n node) digest(t *testing.T) any { return do(t, n, "DEBUG DIGEST") }

func (n node) has(t *testing.T, key string) bool { return do(t, n, "EXISTS", key) == int64(1) }

func (n node) calls(t *testing.T, command string) int {
	t.Helper()
	calls, err := redistest.Calls(t.Context(), n, command)
	require.NoError(t, err)
	return calls
}

func scanned(t *testing.T, server Server, opts ScanOptions) *Report {
	t.Helper()
	if opts.Thresholds == (Thresholds{}) {
		opts.Thresholds = small
	}
	r, err := Scan(t.Context(), server, opts)
	require.NoError(t, err)
	return r
}

// once returns an OnProgress that calls f when the first keys have been seen.
func once(f func()) func(seen, total int64) {
	called := false
	return func(seen, _ int64) {
		if seen > 0 && !called {
			called = true
			f()
		}
	}
}

func names(keys []Key) []string {
	names := []string{}
	for _, k := range keys {
		names = append(names, k.Name)
	}
	return names
}

func requireIncomplete(t *testing.T, r *Report, reason string) {
	t.Helper()
	require.False(t, r.Complete)
	require.Contains(t, strings.Join(r.Reasons, "\n"), reason)
}

func planned(t *testing.T, server Server, opts UnlinkOptions) *Plan {
	t.Helper()
	if opts.Report == nil && opts.Thresholds == (Thresholds{}) {
		opts.Thresholds = small
	}
	p, err := PlanUnlink(t.Context(), server, opts)
	require.NoError(t, err)
	return p
}

// ran runs a plan, and returns "result: reason" for every key.
func ran(t *testing.T, p *Plan, opts RunOptions) map[string]string {
	t.Helper()
	outcomes, err := p.Run(t.Context(), opts)
	require.NoError(t, err)
	return resultsByName(append(outcomes, p.Spared...))
}

func resultsByName(outcomes []Outcome) map[string]string {
	byName := map[string]string{}
	for _, o := range outcomes {
		byName[o.Key.Name] = strings.TrimSuffix(fmt.Sprintf("%s: %s", o.Result, o.Reason), ": ")
	}
	return byName
}

func all(names []string, result string) map[string]string {
	byName := map[string]string{}
	for _, name := range names {
		byName[name] = result
	}
	return byName
}

// beforeRemoval is an audit log that is called after a key's checks and backup, just before the step that removes it.
type beforeRemoval func()

func (f beforeRemoval) Write(line []byte) (int, error) {
	var entry auditLine
	err := json.Unmarshal(line, &entry)
	if entry.Outcome == started {
		f()
	}
	return len(line), err
}

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "file") }

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func restored(t *testing.T, server Server, path string, opts RestoreOptions) map[string]string {
	t.Helper()
	outcomes, err := Restore(t.Context(), server, bytes.NewReader(read(t, path)), opts)
	require.NoError(t, err)
	return resultsByName(outcomes)
}
