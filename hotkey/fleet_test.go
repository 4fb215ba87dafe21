package hotkey_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// inFleet samples every request, and never finds a key hot by itself.
func inFleet(name string, rules ...hotkey.Rule) hotkey.Config {
	return hotkey.Config{Threshold: 1e9, ByteThreshold: 1e15, Fleet: &hotkey.Fleet{Name: name, Threshold: 20}, Rules: rules}
}

func TestAFleetHotKeyIsHotEverywhereUnderLocalRules(t *testing.T) {
	t.Parallel()
	onEveryClient(t, inFleet("shop", hotkey.Rule{Match: "secret", Ignore: true}), nil, func(t *testing.T, busy *rig) {
		join := func(cfg hotkey.Config) *rig {
			var rdb redis.UniversalClient
			switch outside := busy.outside.(type) {
			case *redis.ClusterClient:
				rdb = redis.NewClusterClient(&redis.ClusterOptions{Addrs: outside.Options().Addrs})
			case *redis.Ring:
				rdb = redis.NewRing(&redis.RingOptions{Addrs: outside.Options().Addrs})
			case *redis.Client:
				rdb = redis.NewClient(&redis.Options{Addr: busy.server.Addr, DB: outside.Options().DB})
			}
			return &rig{t: t, rdb: redistest.Closing(t, rdb), outside: busy.outside, Hook: attach(t, rdb, cfg)}
		}
		const keys = 32
		ignoring, stranger := join(inFleet("shop", hotkey.Rule{Match: "item:1*", Ignore: true})), join(inFleet("other"))
		stop := inBackground(t, 1, func() {
			for i := range keys {
				busy.get("item:" + strconv.Itoa(i))
			}
			busy.get("secret")
			<-time.After(10 * time.Millisecond)
		})
		busy.await("all are hot where they are not ignored", func() bool { return len(busy.Hot()) == keys && len(ignoring.Hot()) == keys-11 })

		idle := join(inFleet("shop", hotkey.Rule{Match: "item:*", MaxStale: time.Hour}))
		idle.await("a process that has just started knows them", func() bool { return len(idle.Hot()) == keys })
		assert.Positive(t, idle.Hot()[0].FleetRate)
		idle.await("and serves them", func() bool {
			idle.get("item:0")
			return idle.metric("requests_total", "local") > 0
		})
		assert.EqualValues(t, keys, idle.metric("fleet_hot_keys"))
		assert.Empty(t, stranger.Hot())

		stop()
		idle.await("they cool", func() bool { return len(idle.Hot()) == 0 })
		if cluster, ok := busy.outside.(*redis.ClusterClient); ok {
			idle.await("the counting has expired", func() bool { return cluster.DBSize(bg).Val() == 0 })
		}
	})
}

func TestLocalAnswersCountForTheFleet(t *testing.T) {
	t.Parallel()
	r := newRig(t, inFleet("shop", cacheAll().Rules...))
	r.cached("k")
	r.await("the fleet has heard of the hits", func() bool {
		for range 100 {
			_, _ = r.Get(bg, "k")
		}
		return r.Hot()[0].FleetRate > 2000
	})
}

func TestLocalDetectionGoesOnWhenTheFleetFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Fleet: &hotkey.Fleet{Name: "shop", Threshold: 20}})
	r.await("the fleet is up", func() bool { return r.metric("fleet_up") == 1 })
	require.NoError(t, r.outside.ACLSetUser(bg, "default", "resetkeys", "~item:*").Err())
	r.await("the key is hot, and the fleet down", func() bool {
		inParallel(10, func(int) { assert.Equal(t, redis.Nil, r.rdb.Get(bg, "item:1").Err()) })
		return len(r.Hot()) == 1 && r.metric("fleet_up") == 0 && r.metric("fleet_failures_total") > 0
	})
}
