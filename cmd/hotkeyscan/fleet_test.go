package main

import (
	"bytes"
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/redistest"
)

const cacheItems = `{"rules": [{"match": "item:*", "max_stale": "1h"}]}`

// shop is a fleet of that name.
type shop struct {
	t         *testing.T
	flags     []string
	newClient func() redis.UniversalClient
}

func shopOn(t *testing.T, server *redistest.Server) shop {
	return shop{t, []string{"-u", "redis://" + server.Addr}, func() redis.UniversalClient { return server.Client(t) }}
}

func shopOnRing(t *testing.T, a, b *redistest.Server) shop {
	return shop{t, []string{"-u", "redis://" + a.Addr, "--shard", b.Addr}, func() redis.UniversalClient {
		return redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"x": a.Addr, "y": b.Addr}}))
	}}
}

// run returns both streams.
func (s shop) run(status int, stdin string, args ...string) string {
	s.t.Helper()
	var out bytes.Buffer
	got := cli.Run(s.t.Context(), newRoot(), append(append([]string{"--fleet", "shop"}, s.flags...), args...), strings.NewReader(stdin), &out, &out)
	assert.Equal(s.t, status, got, out.String())
	return out.String()
}

func (s shop) await(text string, args ...string) {
	s.t.Helper()
	redistest.Await(s.t, "it says "+text, func() bool { return strings.Contains(s.run(0, "", args...), text) })
}

// join starts a process that samples every request.
func (s shop) join(own ...hotkey.Rule) (*hotkey.Hook, redis.UniversalClient) {
	rdb := s.newClient()
	hk, err := hotkey.New(rdb, hotkey.Config{Rules: own, Fleet: &hotkey.Fleet{Name: "shop", Threshold: 20, FollowRules: true}})
	require.NoError(s.t, err)
	rdb.AddHook(redistest.Closing(s.t, hk))
	return hk, rdb
}

func (s shop) keepReading(rdb redis.UniversalClient, key string) {
	var reading sync.WaitGroup
	reading.Go(func() {
		for ; s.t.Context().Err() == nil; <-time.After(2 * time.Millisecond) {
			rdb.Get(s.t.Context(), key)
		}
	})
	s.t.Cleanup(reading.Wait)
}

// awaitKey waits until the key is hot and as wanted. A nil want waits until it is not hot.
func (s shop) awaitKey(hk *hotkey.Hook, key string, want func(hotkey.Key) bool) {
	s.t.Helper()
	redistest.Await(s.t, "the process obeys for "+key, func() bool {
		for _, k := range hk.Hot() {
			if k.Name == key {
				return want != nil && want(k)
			}
		}
		return want == nil
	})
}

func pinned(k hotkey.Key) bool { return k.Pinned }

func TestFleetIsListedAndCalmedOnEveryDeployment(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T) shop{
		"database 3": func(t *testing.T) shop {
			server := redistest.Start(t)
			return shop{t, []string{"-u", "redis://" + server.Addr + "/3"}, func() redis.UniversalClient {
				return redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, DB: 3}))
			}}
		},
		"sentinel": func(t *testing.T) shop {
			s := redistest.StartSentinel(t)
			return shop{t, []string{"-u", "redis://" + s.Options().SentinelAddrs[0]}, func() redis.UniversalClient { return s.Client(t) }}
		},
		"cluster": func(t *testing.T) shop {
			c := redistest.StartCluster(t, 3, 0)
			return shop{t, []string{"-u", "redis://" + c.Addrs()[0]}, func() redis.UniversalClient { return c.Client(t) }}
		},
		"ring": func(t *testing.T) shop { return shopOnRing(t, redistest.Start(t), redistest.Start(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			busy, rdb := s.join()
			s.join()
			s.keepReading(rdb, "item:\x1b")
			s.awaitKey(busy, "item:\x1b", func(k hotkey.Key) bool { return k.FleetRate > 0 })
			id := busy.Hot()[0].ID
			assert.Regexp(t, `yes +`+id+` .*item:\\x1b\n`, s.run(0, ""))

			out := s.run(0, cacheItems, "rules", "set", "-", "--yes")
			assert.Regexp(t, `published\[0\] +`+id, out)
			assert.Contains(t, out, "Taken by 2 of 2 processes.")
			s.awaitKey(busy, "item:\x1b", func(k hotkey.Key) bool { return k.Absorbed > 0.9*k.Reads })

			s.run(0, "", "pin", `item:\xff`, "--for", "10m")
			late, _ := s.join()
			s.awaitKey(late, "item:\xff", func(k hotkey.Key) bool { return k.Pinned && k.Rule == "published[0]" })
			s.await("Taken by 3 of 3", "rules", "show")
			assert.Regexp(t, `(?s)lapse in 59m.*"max_stale":"1h0m0s".* 9m\d+s .*item:\\xff`, s.run(0, "", "rules", "show"))

			assert.Contains(t, s.run(0, "", "rules", "clear"), "Taken by 3 of 3")
			s.awaitKey(late, "item:\xff", nil)
			s.awaitKey(busy, "item:\x1b", func(k hotkey.Key) bool { return k.Rule == "" })
			assert.Contains(t, s.run(0, "", "rules", "show"), "No rules or pins")
		})
	}
}

func TestFleetKeysAsJSON(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, rdb := shopOn(t, server), server.Client(t)
	// A count of 3,000 that is dated ahead, so that it does not fade during the test.
	at := float64(time.Now().Unix() + 3600)
	require.NoError(t, rdb.ZAdd(t.Context(), "heatsink:fleet1:shop:{18}:levels", redis.Z{Member: "a\xff", Score: 8.006368 + 2*at}).Err())
	require.NoError(t, rdb.ZAdd(t.Context(), "heatsink:fleet1:shop:{18}:announced", redis.Z{Member: "", Score: at}).Err())
	var report struct{ Keys []json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(s.run(0, "", "--format", "json")), &report))
	require.Len(t, report.Keys, 1)
	assert.JSONEq(t, `{"key": "a\\xff", "key_base64": "Yf8=", "id": "8dd06b5ab6b5", "node": "`+server.Addr+
		`", "method": "fleet", "requests_per_second": 6000, "fleet_hot": false}`, string(report.Keys[0]))
}

// closingPipe fails after that many writes.
type closingPipe struct {
	bytes.Buffer
	writes int
}

func (p *closingPipe) Write(text []byte) (int, error) {
	if p.writes--; p.writes < 0 {
		return 0, os.ErrClosed
	}
	return p.Buffer.Write(text)
}

func TestFleetIsWatchedUntilTheReaderLeaves(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	at := 2 * float64(time.Now().Unix()+3600)
	rdb := server.Client(t)
	require.NoError(t, rdb.ZAdd(t.Context(), "heatsink:fleet1:shop:{18}:levels", redis.Z{Member: "first", Score: at + 9}, redis.Z{Member: "second", Score: at + 8}).Err())
	require.NoError(t, rdb.ZAdd(t.Context(), "heatsink:fleet1:shop:{18}:announced", redis.Z{Member: "", Score: at / 2}).Err())
	out := closingPipe{writes: 2}
	args := []string{"-u", "redis://" + server.Addr, "--fleet", "shop", "--watch", "--duration", "500ms", "--top", "1"}
	assert.Equal(t, cli.ExitFailed, cli.Run(t.Context(), newRoot(), args, nil, &out, new(bytes.Buffer)))
	assert.Equal(t, 2, strings.Count(out.String(), "first"))
	assert.NotContains(t, out.String(), "second")
}

func TestRulesThatAreRefusedPublishNothing(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := shopOn(t, server)
	for file, want := range map[string]string{
		`{"rules": [{"match": "a", "max_stale": "1s", "replicas": 2}]}`:             "Replicas needs a ClusterClient",
		`{"rules": [{"match": "a", "maxstale": "1s"}]}`:                             "maxstale",
		`{"rules": [{"match": "a", "max_delay": "2s"}]}`:                            "MaxDelay",
		`{"rules": [` + strings.Repeat(`{"match": "a"},`, 256) + `{"match": "a"}]}`: "257 rules",
		``: "line 1",
	} {
		assert.Contains(t, s.run(cli.ExitFailed, file, "rules", "set", "-", "--yes"), want)
	}
	assert.Contains(t, s.run(cli.ExitUsage, cacheItems, "rules", "set", "-"), "give --yes")
	assert.Contains(t, s.run(cli.ExitUsage, "", "pin", "k", "--for", "31d"), "30d")
	assert.Contains(t, s.run(cli.ExitUsage, "", "pin", strings.Repeat("k", 1025)), "1024")
	assert.Contains(t, s.run(cli.ExitUsage, "", "pin", "k", "--fleet", "a{b}"), "--fleet must")
	assert.Zero(t, server.Client(t).DBSize(t.Context()).Val())
}

func TestFleetOnARingNeedsAllShards(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	ring := shopOnRing(t, a, b)
	ring.join()
	for _, server := range []*redistest.Server{a, b} {
		rdb := server.Client(t)
		redistest.Await(t, "the process has been heard of", func() bool { return rdb.DBSize(t.Context()).Val() > 0 })
		assert.Contains(t, shopOn(t, server).run(cli.ExitFailed, "", "pin", "k"), "--shard")
	}
	assert.Contains(t, ring.run(0, "", "rules", "show"), "No rules or pins")
}

func TestFleetIsReachedWhileAShardIsDown(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 2, 0, "--cluster-require-full-coverage", "no")
	down, up := c.Primaries[0], c.Primaries[1]
	s := shop{t, []string{"-u", "redis://" + up.Addr}, func() redis.UniversalClient { return c.Client(t) }}
	hk, _ := s.join()
	s.await("1 process would", "rules", "show")
	down.Kill()
	assert.Contains(t, s.run(cli.ExitIncomplete, "", "pin", "k"), down.Addr)
	s.awaitKey(hk, "k", pinned)
}

func TestPinsAtOnceAreAllKeptAndLapseByTheTTL(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, rdb := shopOn(t, server), server.Client(t)
	var pinning sync.WaitGroup
	for i := range 8 {
		pinning.Go(func() { s.run(0, "", "pin", "key:"+strconv.Itoa(i), "--for", "10m") })
	}
	pinning.Wait()
	s.run(0, "", "pin", "key:0", "--remove")
	assert.Equal(t, 7, strings.Count(s.run(0, "", "rules", "show"), "key:"))
	for i := range fleetdata.Partitions {
		key := fleetdata.BulletinKey("shop", i)
		assert.Equal(t, rdb.Get(t.Context(), fleetdata.BulletinKey("shop", 0)).Val(), rdb.Get(t.Context(), key).Val())
		assert.InDelta(t, 9.5, rdb.PTTL(t.Context(), key).Val().Minutes(), 0.5)
	}
}

func TestPinThatAProcessIgnoresIsReported(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := shopOn(t, server)
	require.NoError(t, server.Client(t).LPush(t.Context(), fleetdata.BulletinKey("shop", 0), "junk").Err())
	s.join(hotkey.Rule{Match: "lock:*", Ignore: true})
	s.await("1 process would", "rules", "show")
	assert.Contains(t, s.run(0, "", "rules", "show"), "malformed")
	assert.Contains(t, s.run(cli.ExitIncomplete, "", "pin", "lock:1"), "1 process left out")
}

func TestRulesArePublishedOnlyByTheDocumentedUser(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := server.Client(t)
	if admin.ACLSetUser(t.Context(), "probe", "%R~*").Err() != nil {
		t.Skip("the server has no read-only key patterns")
	}
	for _, page := range []string{"rollout", "fleet-rules"} {
		text, err := os.ReadFile("../../docs/" + page + ".md")
		require.NoError(t, err)
		for _, line := range regexp.MustCompile(`(?m)^ACL SETUSER (\w+) (.*)`).FindAllStringSubmatch(string(text), -1) {
			require.NoError(t, admin.ACLSetUser(t.Context(), line[1], strings.Fields(line[2]+" on >pw")...).Err())
		}
	}
	as := func(user string) shop {
		return shop{t, []string{"-u", "redis://" + user + ":pw@" + server.Addr}, func() redis.UniversalClient {
			return redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Username: user, Password: "pw"}))
		}}
	}
	as("app").join()
	as("oncall").await("1 process would", "rules", "show")
	assert.Contains(t, as("oncall").run(0, cacheItems, "rules", "set", "-", "--yes"), "Taken by 1 of 1")
	as("oncall").run(0, "")
	assert.Contains(t, as("app").run(cli.ExitFailed, "", "rules", "clear"), "NOPERM")
}
