package hotkey_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

const copyLife = 400 * time.Millisecond

func copiesOnly() hotkey.Config {
	return hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: copyLife, Replicas: 3, SkipLocal: true}}}
}

func clusterRig(t *testing.T, primaries int, cfg hotkey.Config) (*rig, *redistest.Cluster) {
	t.Helper()
	c := redistest.StartCluster(t, primaries, 0)
	return rigOf(t, c.Primaries[0], c.Client, cfg), c
}

func (r *rig) fromCopies() float64 { return r.metric("requests_total", "replica") }

// spread makes key hot, and repeats read until copies answer much of it.
func (r *rig) spread(key string, read func()) {
	r.t.Helper()
	r.heat(key)
	r.await("copies answer", func() bool {
		before := r.fromCopies()
		for range 20 {
			read()
		}
		return r.fromCopies()-before >= 8
	})
}

func copiesOn(t *testing.T, node *redistest.Server) []string {
	return slices.DeleteFunc(node.Client(t).Keys(bg, "*").Val(), func(key string) bool { return !strings.Contains(key, copyMarker) })
}

// busiestShare returns the largest part of all commands for n reads that one node ran.
func busiestShare(t *testing.T, nodes []*redistest.Server, n int, read func()) float64 {
	count := func() (commands []int) {
		for _, node := range nodes {
			gets, err := redistest.Calls(bg, node.Client(t), "get")
			require.NoError(t, err)
			commands = append(commands, gets)
		}
		return commands
	}
	before := count()
	for range n {
		read()
	}
	busiest, all := 0, 0
	for i, after := range count() {
		busiest, all = max(busiest, after-before[i]), all+after-before[i]
	}
	return float64(busiest) / float64(all)
}

func TestReadsSpreadOverAllShards(t *testing.T) {
	t.Parallel()
	cfg := copiesOnly()
	cfg.Rules[0].MaxStale = time.Second
	r, c := clusterRig(t, 4, cfg)
	// A stall of the machine pauses a shard's copies, so one good run is enough.
	requireEven := func(r *rig, nodes []*redistest.Server, key string, most float64) {
		read := func() { require.Equal(t, "v", r.get(key)) }
		r.spread(key, read)
		r.await("the reads of "+key+" are spread", func() bool { return busiestShare(t, nodes, 2000, read) <= most })
	}
	keys := []string{"item:42", "app:{tag}:42", "odd{}{x}"}
	for _, key := range keys {
		r.setOutside(key, "v")
		assert.Equal(t, 1.0, busiestShare(t, c.Primaries, 20, func() { r.get(key) }))
		r.heat(key)
	}
	for _, key := range keys {
		requireEven(r, c.Primaries, key, 0.3)
	}
	for _, node := range c.Primaries {
		for _, name := range copiesOn(t, node) {
			assert.True(t, strings.HasPrefix(name, "item:42:~") || strings.HasPrefix(name, "app:{tag~") || strings.HasPrefix(name, "odd{}{x}:~"), name)
			assert.NotEqual(t, time.Duration(-1), node.Client(t).PTTL(bg, name).Val(), "a copy always expires")
		}
	}
	assert.Len(t, r.Hot(), len(keys), "no copy is hot")

	// Resharding moves the key onto the shard of one of its copies.
	home := slices.Index(c.Primaries, c.Owner(t, keys[0]))
	c.MoveSlot(t, keys[0], c.Primaries[(home+1)%4])
	requireEven(r, c.Primaries, keys[0], 0.3)

	shards := []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}
	ring := rigOf(t, shards[0], ringOf(shards...), cfg)
	ring.setOutside(keys[1], "v")
	requireEven(ring, shards, keys[1], 0.4)
}

func TestCopiesGiveTheRepliesOfAPlainClient(t *testing.T) {
	t.Parallel()
	r, _ := clusterRig(t, 3, copiesOnly())
	setup := dealer{rand.New(rand.NewPCG(2, 8))}
	for range 100 {
		setup.write(r.outside)
	}
	r.heat(dealtKeys...)
	copied := map[string]bool{}
	r.await("all types have been read from copies", func() bool {
		for seed := range uint64(60) {
			want, before := dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.outside), r.fromCopies()
			for range 8 {
				require.Equal(t, observe(want), observe(dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.rdb)))
			}
			if r.fromCopies() > before {
				copied[want.Name()[:1]], copied["missing"] = true, copied["missing"] || errors.Is(want.Err(), redis.Nil)
			}
		}
		return copied["g"] && copied["h"] && copied["l"] && copied["s"] && copied["z"] && copied["missing"]
	})
}

// always reports whether 30 reads of "k" in a row, which all but surely include every copy, give want.
func (r *rig) always(want string) func() bool {
	return func() bool {
		for range 30 {
			if r.get("k") != want {
				return false
			}
		}
		return true
	}
}

func TestCopiesKeepThePromises(t *testing.T) {
	t.Parallel()
	r, c := clusterRig(t, 3, copiesOnly())
	spread := func() { r.spread("k", func() { r.get("k") }) }
	spread()
	r.setOutside("k", "outside")
	assert.Equal(t, "outside", r.rdb.Get(hotkey.Fresh(bg), "k").Val())
	require.NoError(t, r.rdb.Watch(bg, func(tx *redis.Tx) error {
		assert.Equal(t, "outside", tx.Get(bg, "k").Val())
		return nil
	}, "k"))
	r.awaitWithin(copyLife, r.always("outside"))

	spread()
	require.NoError(t, r.rdb.Set(bg, "k", "own", 0).Err())
	r.awaitWithin(0, r.always("own"))

	// A process that writes a key before it finds it hot must not read older copies.
	spread()
	other := rigOf(t, c.Primaries[0], c.Client, copiesOnly())
	require.NoError(t, other.rdb.Set(bg, "k", "other's own", 0).Err())
	other.heat("k")
	other.awaitWithin(0, other.always("other's own"))

	const ttl = 2*copyLife + copyLife/4
	require.NoError(t, r.outside.Set(bg, "k", "expiring", ttl).Err())
	written := clock.Now()
	r.await("the key has expired", func() bool {
		late := clock.Now() > written+ttl+2*time.Millisecond
		require.True(t, r.always("")() || !late, "a copy outlived the key")
		return late
	})
}

func TestMemoryAndCopiesShareOneMaxStale(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 3, 0, noTracking...)
	filler := rigOf(t, c.Primaries[0], c.Client, copiesOnly())
	r := rigOf(t, c.Primaries[0], c.Client, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: copyLife, Replicas: 3}}})
	filler.heat("k")
	r.heat("k")
	var version int
	var written time.Duration
	for range 2 {
		r.await("an entry has come from a copy that is behind the key", func() bool {
			version += 2
			old := strconv.Itoa(version)
			r.setOutside("k", old)
			settled := clock.Now() + copyLife
			r.await("only copies hold that value", func() bool { return filler.always(old)() && clock.Now() > settled })
			r.setOutside("k", version+1)
			written = clock.Now()
			r.awaitTime(written + copyLife/4)
			r.always(old)()
			value, hit := r.lookUp("k")
			return hit && value == old
		})
		r.awaitWithin(written+copyLife-clock.Now(), r.always(strconv.Itoa(version+1)))
	}
}

func TestACopyLeavesAUsersKeyAlone(t *testing.T) {
	t.Parallel()
	r, c := clusterRig(t, 3, copiesOnly())
	r.setOutside("k", "v")
	var names []string
	r.await("both copies exist", func() bool {
		r.spread("k", func() { r.get("k") })
		names = slices.Concat(copiesOn(t, c.Primaries[0]), copiesOn(t, c.Primaries[1]), copiesOn(t, c.Primaries[2]))
		return len(names) == 2
	})
	require.NoError(t, r.outside.Set(bg, names[0], "mine", 0).Err())
	_, err := r.outside.TxPipelined(bg, func(p redis.Pipeliner) error {
		p.Del(bg, names[1])
		return p.HSet(bg, names[1], "also", "mine").Err()
	})
	require.NoError(t, err)
	r.await("both have failed", func() bool {
		require.Equal(t, "v", r.get("k"))
		return r.metric("replica_failures_total") >= 4
	})
	assert.Equal(t, "mine", r.outside.Get(bg, names[0]).Val())
	assert.Equal(t, "mine", r.outside.HGet(bg, names[1], "also").Val())
}

func TestAShardThatFailsACopyCostsOnlyAFallback(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*redis.Client, *redistest.Proxy){
		"down":   func(_ *redis.Client, p *redistest.Proxy) { p.Refuse() },
		"silent": func(_ *redis.Client, p *redistest.Proxy) { p.Silence() },
		"full":   func(c *redis.Client, _ *redistest.Proxy) { c.ConfigSet(bg, "maxmemory", "1") },
		"refusing": func(c *redis.Client, _ *redistest.Proxy) {
			c.ACLSetUser(bg, "default", "-@scripting")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := []*redistest.Server{redistest.Start(t), redistest.Start(t)}
			proxies := []*redistest.Proxy{redistest.StartProxy(t, servers[0]), redistest.StartProxy(t, servers[1])}
			r := rigOf(t, servers[0], func(tb testing.TB) *redis.Ring {
				return redistest.Closing(tb, redis.NewRing(&redis.RingOptions{
					Addrs: map[string]string{"a": proxies[0].Addr, "b": proxies[1].Addr}, ReadTimeout: time.Hour, HeartbeatFrequency: time.Hour,
				}))
			}, copiesOnly())
			r.setOutside("k", "v")
			read := func() { require.Equal(t, "v", r.get("k")) }
			r.spread("k", read)
			other := slices.IndexFunc(proxies, func(p *redistest.Proxy) bool { return p.Addr != r.Hot()[0].Node })
			fail(servers[other].Client(t), proxies[other])
			r.await("the key itself takes all reads", func() bool {
				before := r.fromCopies()
				for range 100 {
					read()
				}
				return r.fromCopies() == before && r.metric("replica_failures_total") > 0
			})
		})
	}
}

func TestALargeValueIsNotCopied(t *testing.T) {
	t.Parallel()
	r, c := clusterRig(t, 2, copiesOnly())
	large := strings.Repeat("v", maxCopyBytes)
	r.setOutside("k", large)
	r.heat("k")
	other := c.Primaries[1-slices.Index(c.Primaries, c.Owner(t, "k"))]
	for _, leased := range []bool{true, false} {
		r.await("a lease comes and goes", func() bool {
			require.Len(t, r.get("k"), len(large))
			return (len(copiesOn(t, other)) > 0) == leased
		})
	}
	assert.Zero(t, r.fromCopies())
}
