package hotkey_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

// documentedUser returns the server arguments for the manual's user.
func documentedUser(t *testing.T) []string {
	page, err := os.ReadFile("../docs/rollout.md")
	require.NoError(t, err)
	grants := regexp.MustCompile(`ACL SETUSER app (.*)`).FindStringSubmatch(string(page))[1]
	return strings.Fields("--user app on >pw ~item:* +exists " + grants)
}

func TestTheDocumentedACLLineIsEnoughForFollowers(t *testing.T) {
	t.Parallel()
	c := redistest.StartCluster(t, 1, 1, append(documentedUser(t), "+cluster", "+command")...)
	r := &rig{t: t, outside: c.Client(t), rdb: redistest.Closing(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: c.Addrs(), Username: "app", Password: "pw",
	}))}
	r.Hook = attach(t, r.rdb, followersOnly(time.Second))
	r.setOutside("item:1", "v")
	r.follow("item:1", "v")
}

func TestTheDocumentedACLLineIsEnough(t *testing.T) {
	t.Parallel()
	user := documentedUser(t)
	a, b := redistest.Start(t, user...), redistest.Start(t, user...)
	r := &rig{t: t, outside: ringOf(a, b)(t), rdb: redistest.Closing(t, redis.NewRing(&redis.RingOptions{
		Addrs: map[string]string{"a": a.Addr, "b": b.Addr}, Username: "app", Password: "pw",
	}))}
	r.Hook = attach(t, r.rdb, hotkey.Config{Fleet: &hotkey.Fleet{Name: "f", Threshold: 20}, Rules: []hotkey.Rule{
		{Match: "item:{copied}", MaxStale: copyLife, Replicas: 1, SkipLocal: true}, {Match: "*", MaxStale: maxStaleness},
	}})
	r.requireTracked("item:cached")
	r.spread("item:{copied}", func() { r.get("item:{copied}") })
	r.await("the fleet has counted", func() bool {
		r.get("item:cached")
		return r.metric("fleet_hot_keys") > 0 && r.metric("fleet_up") == 1
	})
	for _, server := range []*redistest.Server{a, b} {
		for _, denial := range server.Client(t).ACLLog(bg, 100).Val() {
			assert.NotEqual(t, "lua", denial.Context, denial.Object)
			assert.NotEqual(t, "key", denial.Reason, denial.Object)
		}
	}
}
