package hotkey_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// readFamily is some reads of one key, and two writes that change what they see.
type readFamily struct {
	key, create, change string
	reads               func(ctx context.Context, c readClient, key string) []redis.Cmder
}

type readClient interface {
	redis.Cmdable
	Do(ctx context.Context, args ...any) *redis.Cmd
	Process(ctx context.Context, cmd redis.Cmder) error
}

var coreReadFamilies = []readFamily{
	{"string", "set string hello", "append string !", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		raw := redis.NewRawCmd(ctx, "get", k)
		_ = c.Process(ctx, raw)
		return []redis.Cmder{
			c.GetToBuffer(ctx, k, make([]byte, 6)), c.Get(ctx, k), raw, c.Digest(ctx, k),
			c.BitFieldRO(ctx, k, "u8", 0, "u8", 40), c.BitField(ctx, k, "get", "u8", 40),
		}
	}},
	{"expiring", "set expiring v exat 9000000000", "expireat expiring 9000000001", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{c.ExpireTime(ctx, k), c.PExpireTime(ctx, k)}
	}},
	{"list", "rpush list 3 1 3", "lpush list 3", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{
			c.LPosCount(ctx, k, "3", 0, redis.LPosArgs{}), c.SortRO(ctx, k, &redis.Sort{}), c.Sort(ctx, k, &redis.Sort{Order: "desc"}),
		}
	}},
	{"visitors", "pfadd visitors a b", "pfadd visitors c", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{c.PFCount(ctx, k)}
	}},
	{"places", "geoadd places 13.3 38.1 a 15 37.5 b", "geoadd places 14 38 b", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		near := redis.GeoSearchQuery{Longitude: 14, Latitude: 38, Radius: 500, Sort: "asc"}
		return []redis.Cmder{
			c.GeoPos(ctx, k, "b", "nowhere"), c.GeoDist(ctx, k, "a", "b", "km"), c.GeoHash(ctx, k, "b"), c.GeoSearch(ctx, k, &near),
			c.GeoSearchLocation(ctx, k, &redis.GeoSearchLocationQuery{GeoSearchQuery: near, WithDist: true}),
			c.GeoSearchLocation(ctx, k, &redis.GeoSearchLocationQuery{GeoSearchQuery: near, WithCoord: true, WithHash: true}),
			c.GeoRadius(ctx, k, 14, 38, &redis.GeoRadiusQuery{Radius: 500, WithCoord: true, WithDist: true}),
			c.GeoRadius(ctx, k, 14, 38, &redis.GeoRadiusQuery{Radius: 500, WithGeoHash: true}),
			c.Do(ctx, "GEORADIUS", k, 14, 38, 500, "km", "WITHDIST"),
		}
	}},
	{"stream", "xadd stream 1-1 f v", "xadd stream 2-1 g \xff", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{
			c.XLen(ctx, k), c.XRange(ctx, k, "-", "+"), c.XRevRangeN(ctx, k, "+", "-", 1),
			c.XRead(ctx, &redis.XReadArgs{Streams: []string{k, "0"}, Count: 5, Block: -1}),
			c.XRead(ctx, &redis.XReadArgs{Streams: []string{k, "1-1"}, Block: -1}),
		}
	}},
	{"array", "arset array 0 a b", "arset array 5 c", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{c.ARLen(ctx, k), c.ARGet(ctx, k, 5), c.ARGetRange(ctx, k, 0, 5), c.ARScan(ctx, k, 0, 9, nil)}
	}},
	{"vectors", "vadd vectors VALUES 2 1 0 a SETATTR {}", "vadd vectors VALUES 2 1 1 b", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		like := &redis.VectorValues{Val: []float64{1, 0}}
		return []redis.Cmder{c.VCard(ctx, k), c.VSim(ctx, k, like), c.VSimWithScores(ctx, k, like)}
	}},
}

var moduleReadFamilies = []readFamily{
	{"document", `json.set document $ {"a":[1],"s":"x"}`, `json.set document $ {"a":[2,1],"b":{}}`, func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{
			c.JSONGet(ctx, k), c.JSONGet(ctx, k, "$.a"), c.JSONType(ctx, k, "$.a"), c.JSONObjLen(ctx, k, "$"),
			c.JSONObjKeys(ctx, k, "$"), c.JSONArrLen(ctx, k, "$.a"), c.JSONMGet(ctx, "$.a", k),
		}
	}},
	{"seen", "bf.add seen a", "bf.add seen b", func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{c.BFExists(ctx, k, "b"), c.BFMExists(ctx, k, "a", "b"), c.BFCard(ctx, k)}
	}},
}

// readRig is a client with the hook, and a plain one to compare it with.
type readRig struct {
	hooked, plain redis.UniversalClient
	hook          *hotkey.Hook
	watched       atomic.Pointer[[]byte] // a key, as it stands on the wire
	sent          atomic.Int64           // the hooked client's writes to a socket that name it
}

type readRigConn struct {
	net.Conn
	rig *readRig
}

func (c readRigConn) Write(data []byte) (int, error) {
	if key := c.rig.watched.Load(); key != nil && bytes.Contains(data, *key) {
		c.rig.sent.Add(1)
	}
	return c.Conn.Write(data)
}

type readRigDialer = func(ctx context.Context, network, addr string) (net.Conn, error)

func newReadRig(t *testing.T, rule hotkey.Rule, connect func(readRigDialer) redis.UniversalClient) *readRig {
	r := &readRig{plain: redistest.Closing(t, connect(nil))}
	r.hooked = redistest.Closing(t, connect(func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return readRigConn{conn, r}, nil
	}))
	rule.Match = "*"
	hook, err := hotkey.New(r.hooked, hotkey.Config{Rules: []hotkey.Rule{rule}})
	require.NoError(t, err)
	r.hook = redistest.Closing(t, hook)
	r.hooked.AddHook(hook)
	return r
}

func newSingleReadRig(t *testing.T, network, addr string, protocol int) *readRig {
	return newReadRig(t, hotkey.Rule{MaxStale: time.Minute}, func(dial readRigDialer) redis.UniversalClient {
		return redis.NewClient(&redis.Options{Network: network, Addr: addr, Protocol: protocol, Dialer: dial})
	})
}

func (r *readRig) watch(t *testing.T, key string) {
	require.NoError(t, r.hook.Pin(key, time.Minute))
	r.watched.Store(new([]byte("\r\n" + key + "\r\n")))
}

func (r *readRig) write(t *testing.T, line string) error {
	var args []any
	for word := range strings.FieldsSeq(line) {
		args = append(args, word)
	}
	return r.hooked.Do(t.Context(), args...).Err()
}

// readOutcome returns what a caller can see of cmd.
func readOutcome(cmd redis.Cmder) []any {
	outcome := []any{reflect.ValueOf(cmd).MethodByName("Val").Call(nil)[0].Interface(), fmt.Sprint(cmd.Err())}
	switch cmd := cmd.(type) {
	case *redis.ZeroCopyStringCmd:
		return append(outcome, cmd.Bytes())
	case *redis.JSONCmd:
		expanded, err := cmd.Expanded()
		return append(outcome, expanded, err)
	}
	return outcome
}

// spoilReadOutcome zeroes all that a caller can reach from v.
func spoilReadOutcome(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface, reflect.Pointer:
		spoilReadOutcome(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			spoilReadOutcome(field)
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			spoilReadOutcome(element)
		}
		v.Clear()
	}
	if v.CanSet() {
		v.SetZero()
	}
}

// awaitServed repeats the reads, alone and in a pipeline, until only those that the
// server refuses name their key on the wire. Every reply on the way must be the
// plain client's.
func (r *readRig) awaitServed(t *testing.T, f readFamily) {
	ctx := t.Context()
	want := f.reads(ctx, r.plain, f.key)
	var unknown int64
	for _, cmd := range want {
		if err := cmd.Err(); redis.HasErrorPrefix(err, "unknown command") {
			unknown++
		} else if !errors.Is(err, redis.Nil) {
			require.NoError(t, err, cmd.Args())
		}
	}
	compare := func(got []redis.Cmder) {
		for i, cmd := range got {
			outcome := readOutcome(cmd)
			require.Equal(t, readOutcome(want[i]), outcome, cmd.Args())
			spoilReadOutcome(reflect.ValueOf(outcome))
		}
	}
	redistest.Await(t, "the reads to be served", func() bool {
		before := r.sent.Load()
		compare(f.reads(ctx, r.hooked, f.key))
		compare(f.reads(ctx, r.hooked, f.key))
		if unknown == 0 {
			pipe := r.hooked.Pipeline()
			queued := f.reads(ctx, pipe, f.key)
			_, _ = pipe.Exec(ctx)
			compare(queued)
		}
		return r.sent.Load()-before == 2*unknown
	})
}

func (r *readRig) testFamilies(t *testing.T, families []readFamily) {
	require.NoError(t, r.plain.FlushAll(t.Context()).Err())
	for _, f := range families {
		t.Run(f.key, func(t *testing.T) {
			err := r.write(t, f.create)
			if redis.HasErrorPrefix(err, "unknown command") {
				t.Skip(err)
			}
			require.NoError(t, err)
			r.watch(t, f.key)
			r.awaitServed(t, f)
			require.NoError(t, r.write(t, f.change))
			r.awaitServed(t, f)
		})
	}
}

func TestDeterministicReadsComeFromMemory(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			newSingleReadRig(t, "tcp", server.Addr, protocol).testFamilies(t, coreReadFamilies)
		})
	}
}

func TestModuleReadsComeFromMemory(t *testing.T) {
	t.Parallel()
	socket := redistest.StartKvrocks(t)
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			newSingleReadRig(t, "unix", socket, protocol).testFamilies(t, moduleReadFamilies)
		})
	}
}

func TestDeterministicReadsComeFromSuffixReplicas(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	r := newReadRig(t, hotkey.Rule{MaxStale: 300 * time.Millisecond, Replicas: 2, SkipLocal: true}, func(dial readRigDialer) redis.UniversalClient {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: dial})
	})
	for _, f := range coreReadFamilies {
		if r.write(t, f.create) != nil {
			continue
		}
		r.watch(t, f.key)
		// The key itself takes its share of the reads, so each is awaited by itself.
		for i, want := range f.reads(t.Context(), r.plain, f.key) {
			if redis.HasErrorPrefix(want.Err(), "unknown command") {
				continue
			}
			redistest.Await(t, fmt.Sprint("a copy to answer ", want.Args()), func() bool {
				cmd, before := f.reads(t.Context(), r.hooked.Pipeline(), f.key)[i], r.sent.Load()
				_ = r.hooked.Process(t.Context(), cmd)
				require.Equal(t, readOutcome(want), readOutcome(cmd), cmd.Args())
				return r.sent.Load() == before
			})
		}
	}
}

func TestABufferThatIsTooSmallFailsAsWithoutTheHook(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newSingleReadRig(t, "tcp", redistest.Start(t).Addr, 3)
	require.NoError(t, r.write(t, "set present hello"))
	for _, key := range []string{"present", "missing"} {
		r.watch(t, key)
		redistest.Await(t, "the reads to be served", func() bool {
			before := r.sent.Load()
			for _, size := range []int{0, 4, 5, 9} {
				want, got := r.plain.GetToBuffer(ctx, key, make([]byte, size, 16)), r.hooked.GetToBuffer(ctx, key, make([]byte, size, 16))
				require.Equal(t, readOutcome(want), readOutcome(got))
			}
			return r.sent.Load() == before
		})
	}
}

func TestReadsThatDependOnMoreThanTheirKeyAreAlwaysSent(t *testing.T) {
	t.Parallel()
	r := newSingleReadRig(t, "tcp", redistest.Start(t).Addr, 3)
	for _, line := range []string{"sadd set 1 2", "xadd stream 1-1 f v", "xgroup create stream g 0"} {
		require.NoError(t, r.write(t, line))
	}
	for key, lines := range map[string][]string{
		"set":    {"sort set by weight*", "sort set get name*", "pttl set", "srandmember set", "touch set", "sscan set 0"},
		"stream": {"xread block 1 streams stream 0", "xpending stream g", "xinfo groups stream"},
	} {
		r.watch(t, key)
		for _, line := range lines {
			const reads = 200
			before := r.sent.Load()
			for range reads {
				require.NoError(t, r.write(t, line))
			}
			assert.GreaterOrEqual(t, r.sent.Load()-before, int64(reads), line)
		}
	}
}

func TestAnArgumentOfAModulesReadIsNotTakenForAKey(t *testing.T) {
	t.Parallel()
	ctx, r := t.Context(), newSingleReadRig(t, "tcp", redistest.Start(t).Addr, 3)
	r.watch(t, "item:1")
	redistest.Await(t, "the key to stay in memory", func() bool {
		_ = r.hooked.Get(ctx, "item:1")
		_ = r.hooked.CMSQuery(ctx, "views", "item:1")
		before := r.sent.Load()
		require.ErrorIs(t, r.hooked.Get(ctx, "item:1").Err(), redis.Nil)
		return r.sent.Load() == before
	})
}

func TestFlushingASlotIsAnOwnWrite(t *testing.T) {
	t.Parallel()
	// Without tracking, nothing else tells the hook.
	node := redistest.StartCluster(t, 1, 0).Primaries[0]
	ctx, admin := t.Context(), node.Client(t)
	if err := admin.Do(ctx, "cluster", "flushslot", 0).Err(); err != nil {
		t.Skip(err)
	}
	require.NoError(t, admin.Do(ctx, "acl", "setuser", "default", "-client|tracking").Err())
	r := newSingleReadRig(t, "tcp", node.Addr, 3)
	require.NoError(t, r.write(t, "set key v"))
	r.watch(t, "key")
	r.awaitServed(t, readFamily{key: "key", reads: func(ctx context.Context, c readClient, k string) []redis.Cmder {
		return []redis.Cmder{c.Get(ctx, k)}
	}})
	require.NoError(t, r.write(t, fmt.Sprint("cluster flushslot ", admin.ClusterKeySlot(ctx, "key").Val())))
	assert.ErrorIs(t, r.hooked.Get(ctx, "key").Err(), redis.Nil)
}
