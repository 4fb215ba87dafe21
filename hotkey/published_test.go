package hotkey_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/redistest"
	"github.com/heatsink/heatsink/internal/rules"
)

func obeying(log *syncBuffer, own ...hotkey.Rule) hotkey.Config {
	return hotkey.Config{
		Fleet: &hotkey.Fleet{Name: "shop", FollowRules: true}, Rules: own, Threshold: 1e9, Logger: slog.New(slog.NewTextHandler(log, nil)),
	}
}

var cacheItems = rules.Settings{Match: "item:*", MaxStale: time.Hour}

// bulletin lasts for an hour.
func bulletin(serial int64, pins []string, all ...rules.Settings) fleetdata.Bulletin {
	b := fleetdata.Bulletin{Serial: serial, Rules: all, RulesUntil: time.Hour, Until: time.Hour}
	for _, key := range pins {
		b.Pins = append(b.Pins, fleetdata.Pin{Key: key, Until: time.Hour})
	}
	return b
}

func (r *rig) encode(b fleetdata.Bulletin) string {
	r.t.Helper()
	value, err := b.Encode(0)
	require.NoError(r.t, err)
	return value
}

func (r *rig) publish(b fleetdata.Bulletin) {
	r.t.Helper()
	r.onEveryCopy(func(key string) error { return r.outside.Set(bg, key, r.encode(b), b.Until).Err() })
}

func (r *rig) onEveryCopy(do func(key string) error) {
	r.t.Helper()
	for i := range fleetdata.Partitions {
		require.NoError(r.t, do(fleetdata.BulletinKey("shop", i)))
	}
}

func (r *rig) awaitRule(key, label string) {
	r.t.Helper()
	r.await(key+" is hot under the rule "+label, func() bool {
		k := r.hotKey(key)
		return k != nil && k.Rule == label
	})
}

func (r *rig) awaitReceipt(serial int64, outcome fleetdata.Outcome) {
	r.t.Helper()
	r.await("there is a receipt: "+string(outcome), func() bool {
		for i := range fleetdata.Partitions {
			for _, text := range r.outside.ZRange(bg, fleetdata.Key("shop", i, fleetdata.Receipts), 0, -1).Val() {
				if got, _ := fleetdata.ParseReceipt(text); got.Serial == serial && got.Outcome == outcome {
					return true
				}
			}
		}
		return false
	})
}

func TestPublishedRulesAndPinsAreObeyedOnEveryClient(t *testing.T) {
	t.Parallel()
	onEveryClient(t, obeying(new(syncBuffer)), nil, func(_ *testing.T, r *rig) {
		r.setOutside("item:1", "v")
		r.publish(bulletin(1, []string{"item:1"}, cacheItems))
		r.requireUntilCached("item:1", "v")
		r.awaitReceipt(1, fleetdata.Taken)

		r.publish(bulletin(2, nil))
		r.await("the pin has ended", func() bool { return r.hotKey("item:1") == nil })
	})
}

func TestPublishedRulesKeepIgnoreAndHiddenNamesAndSurviveSetRules(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	r := newRig(t, obeying(&log, hotkey.Rule{Match: "item:open", ShowKeys: true}, hotkey.Rule{Match: "item:*", Ignore: true}))
	r.publish(bulletin(1, []string{"item:open", "item:ignored", "secret"},
		rules.Settings{Match: "secret", MaxStale: time.Hour, ShowKeys: true}, cacheItems))
	r.awaitReceipt(1, fleetdata.Partly)
	r.awaitRule("item:open", "item:*")
	r.awaitRule("secret", "published[0]")
	assert.Nil(t, r.hotKey("item:ignored"))
	log.await(t, "does not fit")
	assert.Contains(t, log.String(), "key=item:open")
	assert.NotContains(t, log.String(), "secret")

	r.cached("secret")
	require.NoError(t, r.Pin("secret", 0))
	require.NoError(t, r.SetRules([]hotkey.Rule{{Match: "item:open", Ignore: true}}))
	assert.True(t, r.hotKey("secret").Pinned, "the process ends only its own pin")
	assert.Equal(t, "published[0]", r.hotKey("secret").Rule)
	assert.Equal(t, "published[1]", r.hotKey("item:ignored").Rule)
	assert.Nil(t, r.hotKey("item:open"))
}

func TestAPublishedRuleThatDoesNotFitLeavesItsKeysToTheProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, obeying(new(syncBuffer), hotkey.Rule{Match: "item:*", MaxDelay: time.Millisecond}))
	r.publish(bulletin(1, []string{"item:1", "other"},
		rules.Settings{Match: "item:*", MaxStale: time.Second, Replicas: 2}, rules.Settings{Match: "*", MaxStale: time.Hour}))
	r.awaitReceipt(1, fleetdata.Partly)
	r.awaitRule("item:1", "item:*")
	r.awaitRule("other", "published[1]")
}

func TestAPublishedMaxStaleDoesNotHarmAClientOfAReplica(t *testing.T) {
	t.Parallel()
	redistest.NeedsTracking(t)
	var log syncBuffer
	s := redistest.StartSentinel(t)
	r := &rig{t: t, outside: s.Primary.Client(t), rdb: s.Replica.Client(t)}
	r.Hook = attach(t, r.rdb, obeying(&log))
	r.publish(bulletin(1, []string{"item:1"}, cacheItems))
	r.awaitRule("item:1", "published[0]")
	// Until its first link is up, the hook cannot know what the server is.
	r.await("the hook has found out", func() bool {
		assert.Equal(t, redis.Nil, r.rdb.Get(bg, "item:1").Err())
		return strings.Contains(log.String(), "MaxStale needs a primary")
	})
	for _, value := range []string{"old", "new"} {
		r.setOutside("item:1", value)
		r.await("the replica is read", func() bool { return r.get("item:1") == value })
	}
	assert.Zero(t, r.hits(func() { inParallel(10, func(int) { r.get("item:1") }) }))
	assert.NoError(t, r.SetRules([]hotkey.Rule{{Match: "*", MaxDelay: time.Millisecond}}))
}

func TestPublishedRulesLapseWhileRedisIsUnreachable(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr}, obeying(new(syncBuffer)))
	b := bulletin(1, []string{"item:1"}, cacheItems)
	b.RulesUntil = 4 * time.Second
	start := clock.Now()
	r.publish(b)
	r.awaitRule("item:1", "published[0]")
	proxy.Refuse()
	r.awaitRule("item:1", "")
	assert.Greater(t, clock.Now()-start, b.RulesUntil-time.Second, "the outage itself ends nothing")
	assert.True(t, r.hotKey("item:1").Pinned)
}

func TestOneGoodCopyIsEnoughAndAnOlderOneIsPassedOver(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	r := newRig(t, obeying(&log))
	r.publish(bulletin(2, []string{"item:1"}, cacheItems))
	r.awaitRule("item:1", "published[0]")
	for i := 1; i < fleetdata.Partitions; i++ {
		value := []string{"", "junk", r.encode(bulletin(1, nil))}[i%3]
		require.NoError(t, r.outside.Set(bg, fleetdata.BulletinKey("shop", i), value, time.Hour).Err())
	}
	polls := r.calls("getrange")
	r.await("all copies were read, and again", func() bool { return r.calls("getrange") > polls+2*fleetdata.Partitions })
	r.awaitRule("item:1", "published[0]")
	assert.Equal(t, 1, strings.Count(log.String(), "following what is published"))
	assert.Equal(t, 1, strings.Count(log.String(), "cannot use"))
}

func TestABadOrVanishedBulletinLeavesTheProcessItsOwnRules(t *testing.T) {
	t.Parallel()
	value := func(change func(good string) string, ttl time.Duration) func(*rig, string) error {
		return func(r *rig, key string) error {
			return r.outside.Set(bg, key, change(r.encode(bulletin(2, nil, cacheItems))), ttl).Err()
		}
	}
	for name, c := range map[string]struct {
		spoil   func(r *rig, key string) error
		refused bool
	}{
		"gone": {spoil: func(r *rig, key string) error { return r.outside.Del(bg, key).Err() }},
		"a list": {spoil: func(r *rig, key string) error {
			r.outside.Del(bg, key)
			return r.outside.LPush(bg, key, "x").Err()
		}},
		"newer":   {value(func(s string) string { return "HSP2" + s[4:] }, time.Hour), true},
		"huge":    {value(func(s string) string { return s + strings.Repeat(" ", 1<<20) }, time.Hour), true},
		"endless": {value(func(s string) string { return s }, 0), true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, obeying(new(syncBuffer), hotkey.Rule{Match: "*"}))
			r.setOutside("item:1", "v")
			r.heat("item:1")
			r.publish(bulletin(1, nil, cacheItems))
			r.requireUntilCached("item:1", "v")
			r.onEveryCopy(func(key string) error { return c.spoil(r, key) })
			r.awaitRule("item:1", "*")
			got, hit := r.lookUp("item:1")
			assert.Equal(t, "v", got)
			assert.False(t, hit)
			if c.refused {
				r.awaitReceipt(2, fleetdata.Refused)
			}
			r.publish(bulletin(3, nil, cacheItems))
			r.awaitRule("item:1", "published[0]")
		})
	}
}

func TestPublishedRulesAreFollowedAcrossAFailover(t *testing.T) {
	t.Parallel()
	var log syncBuffer
	s := redistest.StartSentinel(t)
	r := rigOf(t, s.Primary, s.Client, obeying(&log))
	r.publish(bulletin(1, []string{"before"}))
	r.awaitRule("before", "")
	promoted := s.Replica.Client(t)
	redistest.AwaitCaughtUp(t, s.Primary.Client(t), promoted)
	s.Failover(t)
	r.outside = promoted
	r.publish(bulletin(2, []string{"after"}))
	r.awaitRule("after", "")
	r.awaitReceipt(2, fleetdata.Taken)
	assert.NotContains(t, log.String(), "is gone")
}

func TestAHungShardDoesNotHoldUpPublishedRules(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	hung := redistest.StartProxy(t, b)
	hung.Silence()
	r := &rig{t: t, outside: ringOf(a, b)(t), rdb: redistest.Closing(t, redis.NewRing(&redis.RingOptions{
		Addrs: map[string]string{"a": a.Addr, "b": hung.Addr}, ReadTimeout: time.Hour, HeartbeatFrequency: time.Hour,
	}))}
	r.Hook = attach(t, r.rdb, obeying(new(syncBuffer)))
	for serial, key := range []string{"one", "two", "three"} {
		r.publish(bulletin(int64(serial+1), []string{key}))
		r.awaitRule(key, "")
	}
}

func TestWithoutFollowRulesNothingPublishedIsRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, inFleet("shop"))
	r.publish(bulletin(1, []string{"item:1"}, cacheItems))
	r.await("the fleet has been polled a few times", func() bool { return r.calls("zrangebyscore") > 3 })
	assert.Zero(t, r.calls("getrange"))
	assert.Empty(t, r.Hot())
}
