package hotkey_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

const followerLag = 400 * time.Millisecond

func followersOnly(maxStale time.Duration) hotkey.Config {
	return hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: maxStale, FromFollowers: true, SkipLocal: true}}}
}

// follower has a proxy on its link to the primary, and another at the address that it announces.
type follower struct {
	*redistest.Server
	admin       *redis.Client
	link, front *redistest.Proxy
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func startFollower(t *testing.T, primary *redistest.Server) *follower {
	t.Helper()
	f := &follower{Server: redistest.Start(t), link: redistest.StartProxy(t, primary)}
	f.admin, f.front = f.Client(t), redistest.StartProxy(t, f.Server)
	require.NoError(t, f.admin.ConfigSet(bg, "replica-announce-port", portOf(f.front.Addr)).Err())
	require.NoError(t, primary.Client(t).ConfigSet(bg, "repl-diskless-sync-delay", "0").Err())
	f.replicate(t, f.link.Addr)
	redistest.AwaitCaughtUp(t, primary.Client(t), f.admin)
	return f
}

func (f *follower) replicate(t *testing.T, addr string) {
	t.Helper()
	require.NoError(t, f.admin.Do(bg, "replicaof", "127.0.0.1", portOf(addr)).Err())
}

// followerRig has one follower, which answers "old" for "k".
func followerRig(t *testing.T, cfg hotkey.Config) (*rig, *follower) {
	t.Helper()
	r := newRig(t, cfg)
	f := startFollower(t, r.server)
	r.setOutside("k", "old")
	r.follow("k", "old")
	return r, f
}

func (r *rig) fromFollowers(do func()) int {
	before := r.metric("requests_total", "follower")
	do()
	return int(r.metric("requests_total", "follower") - before)
}

// follow makes key hot, and waits until followers give want 20 times in a row.
func (r *rig) follow(key, want string) {
	r.t.Helper()
	r.heat(key)
	r.await("followers answer", func() bool {
		right := true
		return r.fromFollowers(func() {
			for range 20 {
				right = r.get(key) == want && right
			}
		}) == 20 && right
	})
}

// awaitReason requires want of every read of "k", until the page gives that reason.
func (r *rig) awaitReason(want, reason string) {
	r.t.Helper()
	r.await("the page says: "+reason, func() bool {
		require.True(r.t, r.always(want)())
		_, keys := r.page()
		return strings.Contains(keys["k"].Why, reason)
	})
}

func logged(cfg hotkey.Config) (hotkey.Config, *syncBuffer) {
	log := &syncBuffer{}
	cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	return cfg, log
}

func getsOn(t *testing.T, node *redis.Client) int {
	t.Helper()
	n, err := redistest.Calls(bg, node, "get")
	require.NoError(t, err)
	return n
}

func TestFollowersAnswerOnEveryTopology(t *testing.T) {
	t.Parallel()
	cfg := followersOnly(followerLag)
	for name, build := range map[string]func(t *testing.T) *rig{
		"resp2-db3": func(t *testing.T) *rig {
			r := rigOn(t, redistest.Start(t), &redis.Options{Protocol: 2, DB: 3}, cfg)
			startFollower(t, r.server)
			return r
		},
		"ring": func(t *testing.T) *rig {
			primary := redistest.Start(t)
			startFollower(t, primary)
			return rigOf(t, primary, ringOf(primary), cfg)
		},
		"cluster": func(t *testing.T) *rig {
			c := redistest.StartCluster(t, 1, 1)
			return rigOf(t, c.Primaries[0], c.Client, cfg)
		},
		"sentinel": func(t *testing.T) *rig {
			s := redistest.StartSentinel(t)
			return rigOf(t, s.Primary, s.Client, cfg)
		},
		"sentinel-cluster-client": func(t *testing.T) *rig {
			s := redistest.StartSentinel(t)
			return rigOf(t, s.Primary, func(tb testing.TB) *redis.ClusterClient {
				return redistest.Closing(tb, redis.NewFailoverClusterClient(s.Options()))
			}, cfg)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := build(t)
			r.follow("k", "")
			for i := range 5 {
				own := strconv.Itoa(i)
				require.NoError(t, r.rdb.Set(bg, "k", own, time.Duration(i%2)*time.Hour).Err())
				require.True(t, r.always(own)())
				r.follow("k", own)
			}
			r.setOutside("k", "outside")
			assert.Zero(t, r.fromFollowers(func() { assert.Equal(t, "outside", r.rdb.Get(hotkey.Fresh(bg), "k").Val()) }))
			r.awaitWithin(followerLag, r.always("outside"))
			primary := r.server.Client(t)
			r.await("the primary gets no read", func() bool {
				before := getsOn(t, primary)
				return r.always("outside")() && getsOn(t, primary) == before
			})
		})
	}
}

func TestFollowersGiveTheRepliesOfAPlainClient(t *testing.T) {
	t.Parallel()
	r, _ := followerRig(t, followersOnly(time.Second))
	setup := dealer{rand.New(rand.NewPCG(2, 8))}
	for range 100 {
		setup.write(r.outside)
	}
	r.heat(dealtKeys...)
	followed := map[string]bool{}
	r.await("all types have been read from followers", func() bool {
		for seed := range uint64(60) {
			want := dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.outside)
			if len(followed) > 0 && want.Err() != nil {
				continue // an error rests its key
			}
			if seen := observe(want); r.fromFollowers(func() {
				inParallel(4, func(int) {
					assert.Equal(t, seen, observe(dealer{rand.New(rand.NewPCG(seed, 9))}.read(r.rdb)))
				})
			}) > 0 {
				followed[want.Name()[:1]] = true
			}
		}
		return followed["g"] && followed["h"] && followed["l"] && followed["s"] && followed["z"]
	})
}

func TestFollowersTakeFillsAndReadsThatMemoryDoesNotHold(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: followerLag, FromFollowers: true}}}, noTracking...)
	followers := []*follower{startFollower(t, r.server), startFollower(t, r.server)}
	r.setOutside("k", "old")
	r.cached("k")
	r.await("both followers have given fills", func() bool {
		_, hit := r.lookUp("k")
		return hit && getsOn(t, followers[0].admin) > 1 && getsOn(t, followers[1].admin) > 1
	})
	member := 0
	r.heat("likes")
	r.await("a read that comes only once goes to a follower", func() bool {
		member++
		require.NoError(t, r.outside.SAdd(bg, "likes", "someone").Err())
		return r.fromFollowers(func() { assert.False(t, r.rdb.SIsMember(bg, "likes", member).Val()) }) == 1
	})

	// Memory and lag share one MaxStale.
	for _, f := range followers {
		f.link.Silence()
	}
	r.setOutside("k", "new")
	r.awaitWithin(followerLag, r.always("new"))
}

func TestAReportedChangeIsNotUndoneByAFollower(t *testing.T) {
	t.Parallel()
	redistest.NeedsTracking(t)
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "*", MaxStale: time.Hour, FromFollowers: true}}})
	f := startFollower(t, r.server)
	r.cached("k")
	version := 0
	change := func() {
		version++
		r.setOutside("k", version)
		r.await("the change is cached", func() bool {
			value, hit := r.lookUp("k")
			return hit && value == strconv.Itoa(version)
		})
	}
	r.await("the refill after a change comes from the follower", func() bool {
		before := r.calls("get")
		change()
		return r.calls("get") == before
	})
	f.link.Silence()
	change()
}

func TestAFollowerThatFallsBehindIsPassedOver(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testing.T, *follower){
		"silent link": func(_ *testing.T, f *follower) { f.link.Silence() },
		"cut link":    func(_ *testing.T, f *follower) { f.link.Refuse() },
		"paused":      func(_ *testing.T, f *follower) { f.link.Silence(); f.front.Silence() },
		"promoted":    func(t *testing.T, f *follower) { require.NoError(t, f.admin.Do(bg, "replicaof", "no", "one").Err()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, f := followerRig(t, followersOnly(followerLag))
			r.setOutside("own", "old")
			r.follow("own", "old")
			fail(t, f)
			require.NoError(t, r.rdb.Set(bg, "own", "new", 0).Err())
			r.setOutside("k", "new")
			r.awaitWithin(followerLag, func() bool {
				require.Equal(t, "new", r.get("own"))
				return r.always("new")()
			})
			r.awaitReason("new", "follower")

			f.link.Reset()
			f.front.Reset()
			f.replicate(t, f.link.Addr)
			r.follow("k", "new")
		})
	}
}

func TestAHealthyFollowerTakesTheShareOfOneThatLags(t *testing.T) {
	t.Parallel()
	r, lagging := followerRig(t, followersOnly(followerLag))
	startFollower(t, r.server)
	lagging.link.Silence()
	r.setOutside("k", "new")
	r.awaitWithin(followerLag, r.always("new"))
	r.follow("k", "new")
}

func TestLagCountsTowardMaxStale(t *testing.T) {
	t.Parallel()
	r, f := followerRig(t, followersOnly(followerLag))
	var latest atomic.Int64
	written := make([]atomic.Int64, 1<<16) // when each version was
	inBackground(t, 1, func() {
		next := latest.Load() + 1
		assert.NoError(t, r.outside.Set(bg, "k", next, 0).Err())
		written[next].Store(int64(clock.Now()))
		latest.Store(next)
		<-time.After(5 * time.Millisecond)
	})
	// behind returns for how long a read's value had been replaced when it began.
	behind := func() time.Duration {
		start := clock.Now()
		version, _ := strconv.Atoi(r.get("k"))
		at := time.Duration(written[version+1].Load())
		if at == 0 {
			return 0
		}
		require.Less(t, start-at, followerLag)
		return start - at
	}
	f.link.Delay(followerLag / 5)
	r.await("a follower that lags a little is read", func() bool { return behind() > followerLag/8 })
	f.link.Delay(2 * followerLag)
	until := clock.Now() + 4*followerLag
	r.await("the time is over", func() bool { behind(); return clock.Now() > until })
	f.link.Delay(0)
}

func TestAFollowerOfAnotherDatasetIsNotRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, followersOnly(followerLag))
	r.setOutside("k", "v")
	other := redistest.Start(t)
	foreign := startFollower(t, other)
	require.NoError(t, other.Client(t).MSet(bg, "k", "foreign", "padding", strings.Repeat("x", 10_000)).Err())
	// The announced address leads to a follower whose link is up, and whose offset is ahead.
	f := startFollower(t, r.server)
	require.NoError(t, f.admin.ConfigSet(bg, "replica-announce-port", strconv.Itoa(foreign.Port)).Err())
	f.link.Reset()
	r.heat("k")
	r.awaitReason("v", "too far behind")
}

func TestAnEmptyOrWritableFollowerIsNotRead(t *testing.T) {
	t.Parallel()
	r, f := followerRig(t, followersOnly(time.Hour))
	require.NoError(t, f.admin.ConfigSet(bg, "replica-read-only", "no").Err())
	require.NoError(t, f.admin.Set(bg, "k", "local", 0).Err())
	r.awaitReason("old", "open to writes")

	f.link.Refuse()
	f.RestartEmpty(t)
	require.NoError(t, f.admin.ConfigSet(bg, "replica-announce-port", portOf(f.front.Addr)).Err())
	f.replicate(t, f.link.Addr)
	require.True(t, r.always("old")())
	f.link.Reset()
	r.await("the follower has resynced", func() bool {
		return r.fromFollowers(func() { require.True(t, r.always("old")()) }) > 0
	})
}

func TestARestartedPrimaryOwesNothingToItsOldOffsets(t *testing.T) {
	t.Parallel()
	r, _ := followerRig(t, followersOnly(followerLag))
	r.setOutside("padding", strings.Repeat("x", 10_000))
	r.awaitTime(clock.Now() + followerLag)
	r.follow("k", "old")
	r.server.RestartEmpty(t)
	require.NoError(t, r.outside.ConfigSet(bg, "repl-diskless-sync-delay", "0").Err())
	require.NoError(t, r.rdb.Set(bg, "k", "new", 0).Err())
	r.await("the follower has resynced", func() bool {
		return r.fromFollowers(func() { require.True(t, r.always("new")()) }) > 0
	})
}

func TestFollowersAfterAFailover(t *testing.T) {
	t.Parallel()
	check := func(r *rig, failOver func(), promoted, deposed *redistest.Server) {
		r.setOutside("k", "old")
		r.follow("k", "old")
		failOver()
		r.await("the client writes to the new primary", func() bool {
			return r.rdb.Set(bg, "k", "new", 0).Err() == nil && promoted.Client(r.t).Set(bg, "k", "new", 0).Err() == nil &&
				r.hotKey("k").Node == promoted.Addr
		})
		require.NoError(r.t, r.rdb.Set(bg, "k", "own", 0).Err())
		// Sentinel would take ten seconds to do this, and a cluster refuses it.
		deposed.Client(r.t).Do(bg, "replicaof", "127.0.0.1", promoted.Port)
		r.await("the old primary answers as a follower", func() bool {
			return r.fromFollowers(func() { require.True(r.t, r.always("own")()) }) > 0
		})
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		s := redistest.StartSentinel(t)
		check(rigOf(t, s.Primary, s.Client, followersOnly(time.Minute)), func() { s.Failover(t) }, s.Replica, s.Primary)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.StartCluster(t, 1, 1)
		check(rigOf(t, c.Primaries[0], c.Client, followersOnly(time.Minute)), func() {
			require.NoError(t, c.Replicas[0].Client(t).Do(bg, "cluster", "failover", "takeover").Err())
		}, c.Replicas[0], c.Primaries[0])
	})
}

func TestAKeyThatIsBeingMigratedIsNotTakenForMissing(t *testing.T) {
	t.Parallel()
	const key = "{b}k"
	c := redistest.StartCluster(t, 2, 1)
	require.Equal(t, c.Primaries[0], c.Owner(t, key))
	r := rigOf(t, c.Primaries[0], c.Client, followersOnly(followerLag))
	r.setOutside(key, "v")
	r.follow(key, "v")

	source, target := c.Primaries[0].Client(t), c.Primaries[1].Client(t)
	slot := source.ClusterKeySlot(bg, key).Val()
	require.NoError(t, target.Do(bg, "cluster", "setslot", slot, "importing", source.ClusterMyID(bg).Val()).Err())
	require.NoError(t, source.Do(bg, "cluster", "setslot", slot, "migrating", target.ClusterMyID(bg).Val()).Err())
	require.NoError(t, source.Do(bg, "migrate", "127.0.0.1", c.Primaries[1].Port, key, 0, 5000).Err())
	until := clock.Now() + 2*followerLag
	r.await("the time is over", func() bool {
		require.Equal(t, "v", r.get(key))
		return clock.Now() > until
	})
}

func TestAFollowerNeitherProlongsNorShortensATTL(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	r, f := followerRig(t, followersOnly(time.Hour))

	// The write arrives late, and Redis 6 counts its TTL from then.
	f.link.Delay(ttl / 4)
	require.NoError(t, r.rdb.Set(bg, "k", "expiring", ttl).Err())
	expired := clock.Now() + ttl + 2*time.Millisecond
	r.await("the key has expired", func() bool {
		late := clock.Now() > expired
		require.True(t, r.always("")() || !late, "a follower outlived the key")
		return late
	})

	f.link.Delay(0)
	r.await("a follower has a key whose renewal it will not hear of", func() bool {
		require.NoError(t, r.rdb.Set(bg, "k", "renewed", ttl).Err())
		expired = clock.Now() + ttl
		r.awaitTime(clock.Now() + ttl/8)
		return r.fromFollowers(func() { r.always("renewed")() }) > 0
	})
	f.link.Silence()
	if r.outside.Persist(bg, "k").Val() {
		r.await("the first TTL is over", func() bool {
			require.True(t, r.always("renewed")(), "the key has never been missing")
			return clock.Now() > expired+ttl/4
		})
	}
}

func TestASlowFollowerFailsNoCaller(t *testing.T) {
	t.Parallel()
	r := rigOn(t, redistest.Start(t), &redis.Options{ContextTimeoutEnabled: true}, followersOnly(time.Hour))
	f := startFollower(t, r.server)
	r.setOutside("k", "v")
	// A stall of the machine could fail a plain client too, so one good run is enough.
	r.await("all reads meet a deadline that is shorter than the hook's patience", func() bool {
		f.front.Reset()
		r.follow("k", "v")
		f.front.Silence()
		for range 20 {
			ctx, cancel := context.WithTimeout(bg, 80*time.Millisecond)
			err := r.rdb.Get(ctx, "k").Err()
			if cancel(); err != nil {
				return false
			}
		}
		return true
	})
}

func TestWhatKeepsFollowersFromAnsweringIsSaidOnce(t *testing.T) {
	t.Parallel()
	deny := func(t *testing.T, node *redis.Client) {
		require.NoError(t, node.Do(bg, "acl", "setuser", "default", "-info").Err())
	}
	for name, c := range map[string]struct {
		fail      func(*testing.T, *rig, *follower)
		log, page string
	}{
		"primary denies INFO":  {func(t *testing.T, r *rig, _ *follower) { deny(t, r.server.Client(t)) }, "does not tell its offset", "ACL allows INFO"},
		"follower denies INFO": {func(t *testing.T, _ *rig, f *follower) { deny(t, f.admin) }, "passing over a follower", "refuse the login or INFO"},
		"unreachable":          {func(_ *testing.T, _ *rig, f *follower) { f.front.Refuse() }, "passing over a follower", "cannot be reached"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg, log := logged(followersOnly(followerLag))
			r := newRig(t, cfg)
			c.fail(t, r, startFollower(t, r.server))
			r.setOutside("k", "v")
			r.heat("k")
			for until := clock.Now() + 1500*time.Millisecond; clock.Now() < until; r.awaitTime(clock.Now() + 50*time.Millisecond) {
				r.awaitReason("v", c.page)
			}
			log.await(t, c.log)
			assert.Equal(t, 1, strings.Count(log.String(), c.log))
			assert.Zero(t, r.metric("requests_total", "follower"))
		})
	}
}

func TestReadsThatRedisTakesForWritesStayOnThePrimary(t *testing.T) {
	t.Parallel()
	r, f := followerRig(t, followersOnly(time.Hour))
	for range 10 {
		assert.Equal(t, []int64{'o'}, r.rdb.BitField(bg, "k", "get", "u8", 0).Val())
	}
	assert.NotContains(t, f.admin.Info(bg, "errorstats").Val(), "READONLY")
	r.await("the _RO form goes to the follower", func() bool {
		return r.fromFollowers(func() { assert.Equal(t, []int64{'o'}, r.rdb.BitFieldRO(bg, "k", "u8", 0).Val()) }) == 1
	})
}

func TestConnectionsToFollowersAreLikeTheClientsAndEndWithTheHook(t *testing.T) {
	t.Parallel()
	primary, cert := redistest.StartTLS(t, "--requirepass", "pw", "--tls-replication", "yes", "--repl-diskless-sync-delay", "0")
	replica := redistest.Start(t, "--port", "0", "--tls-port", "{port}", "--tls-auth-clients", "no", "--tls-replication", "yes",
		"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", cert.CertFile,
		"--requirepass", "pw", "--masterauth", "pw", "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port))
	client := func(addr, name string) *redis.Client {
		return redistest.Closing(t, redis.NewClient(&redis.Options{
			Addr: addr, TLSConfig: cert.Config, ClientName: name,
			CredentialsProvider: func() (string, string) { return "", "pw" },
			OnConnect:           func(ctx context.Context, conn *redis.Conn) error { return conn.Select(ctx, 5).Err() },
		}))
	}
	r := &rig{t: t, rdb: client(primary.Addr, "shop"), outside: client(primary.Addr, "")}
	r.Hook = attach(t, r.rdb, followersOnly(followerLag))
	r.setOutside("k", "v")
	r.follow("k", "v")

	admin := client(replica.Addr, "")
	connected := func() bool { return strings.Contains(admin.ClientList(bg).Val(), "name=shop") }
	require.True(t, connected())
	require.NoError(t, r.Close())
	r.await("the connections are closed", func() bool { return !connected() })
}

func TestAFailoverClientsOwnDialerIsNotBypassed(t *testing.T) {
	t.Parallel()
	s := redistest.StartSentinel(t)
	opts := s.Options()
	opts.Dialer = new(wire).dial // for all that the hook can tell, it encrypts
	cfg, log := logged(followersOnly(followerLag))
	r := rigOf(t, s.Primary, func(tb testing.TB) *redis.Client { return redistest.Closing(tb, redis.NewFailoverClient(opts)) }, cfg)
	r.setOutside("k", "v")
	r.heat("k")
	r.awaitReason("v", "cannot be reached")
	log.await(t, "NewFailoverClusterClient")
	assert.Zero(t, getsOn(t, s.Replica.Client(t)))
}

func TestConcurrentReadsOfAnotherNodeBecomeOne(t *testing.T) {
	t.Parallel()
	requireFolded := func(r *rig, source string, gets func() int) {
		inBackground(r.t, 32, func() { r.get("k") })
		r.await("most reads are folded", func() bool {
			answered, sent := r.metric("requests_total", source), gets()
			r.await("many are answered", func() bool { return r.metric("requests_total", source) > answered+1000 })
			return float64(gets()-sent) < (r.metric("requests_total", source)-answered)/2
		})
	}
	t.Run("follower", func(t *testing.T) {
		r, f := followerRig(t, followersOnly(time.Second))
		requireFolded(r, "follower", func() int { return getsOn(t, f.admin) })
	})
	t.Run("copy", func(t *testing.T) {
		r, c := clusterRig(t, 2, copiesOnly())
		other := c.Primaries[0]
		if other == c.Owner(t, "k") {
			other = c.Primaries[1]
		}
		admin := other.Client(t)
		r.heat("k")
		requireFolded(r, "replica", func() int { return getsOn(t, admin) })
	})
}
