package monitoring_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const (
	culprit   = "banner:home" // no rule covers it
	bystander = "item:42"     // hotter, but answered from memory
)

// shop is a service whose pages read both keys. Each holds its own name.
type shop struct {
	*testing.T
	cluster                    *redistest.Cluster
	culpritReads, wrongReplies atomic.Int64
}

// startProcess serves a hundred pages a second, however long each takes, and returns the address of its metrics.
func (s *shop) startProcess() string {
	rdb := s.cluster.Client(s)
	hk, err := hotkey.New(rdb, hotkey.Config{
		Threshold: loadLimit / 10,
		Fleet:     &hotkey.Fleet{Name: "shop", Threshold: loadLimit, FollowRules: true},
		Rules:     []hotkey.Rule{{Match: "item:*", MaxStale: time.Minute}},
	})
	require.NoError(s, err)
	rdb.AddHook(redistest.Closing(s, hk))

	var pages sync.WaitGroup
	s.Cleanup(pages.Wait)
	pages.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); s.Context().Err() == nil; <-tick {
			pages.Go(func() { s.render(rdb) })
		}
	})
	return serve(s.T, hk)
}

func (s *shop) render(rdb redis.Cmdable) {
	for range 10 {
		for _, key := range []string{bystander, culprit, bystander} {
			if value, err := rdb.Get(context.Background(), key).Result(); value != key && s.wrongReplies.Add(1) == 1 {
				s.Errorf("GET %s: %q, %v", key, value, err)
			}
		}
		s.culpritReads.Add(1)
	}
}

// shareReachingRedis goes by the server's own count, over the next thousand reads of the culprit.
func (s *shop) shareReachingRedis() float64 {
	node := s.cluster.Owner(s, culprit).Client(s)
	count := func() (gets, reads float64) {
		calls, err := redistest.Calls(s.Context(), node, "get")
		require.NoError(s, err)
		return float64(calls), float64(s.culpritReads.Load())
	}
	getsBefore, readsBefore := count()
	redistest.Await(s, "more pages are served", func() bool { return float64(s.culpritReads.Load()) > readsBefore+1000 })
	gets, reads := count()
	return (gets - getsBefore) / (reads - readsBefore)
}

// The steps are those of docs/alerts.md, and each uses only what the one before gave.
func TestAnIncidentFromTheAlertToItsEnd(t *testing.T) {
	t.Parallel()
	redistest.Program(t, "chromium")
	hotkeyscan := tool(t, "hotkeyscan")
	s := &shop{T: t, cluster: redistest.StartCluster(t, 2, 0)}
	for _, key := range []string{culprit, bystander} {
		require.NoError(t, s.cluster.Client(t).Set(t.Context(), key, key, 0).Err())
	}
	prom := startPrometheus(t, s.startProcess(), s.startProcess())

	fired := prom.awaitAlert("HotKeyReachingRedis")
	id, node := fired.Labels["id"], fired.Labels["node"]
	require.Equal(t, s.cluster.Owner(t, culprit).Addr, node)
	assert.NotContains(t, fmt.Sprint(fired), culprit, "no rule shows its name")
	before := s.shareReachingRedis()

	page := redistest.Browse(t, fired.Annotations["page"], 1500*time.Millisecond)
	assert.Contains(t, page, culprit)
	assert.NotContains(t, page, bystander, "the link filters by id")

	url := "redis://" + node
	nameIn := func(args ...string) string {
		var report struct {
			Keys []struct{ ID, Key, Node string }
		}
		text := hotkeyscan(append(args, "-u", url, "--format", "json")...)
		require.NoError(t, json.Unmarshal(text, &report))
		for _, k := range report.Keys {
			if k.ID == id && k.Node == node {
				return k.Key
			}
		}
		require.Failf(t, "hotkeyscan does not list the key", "%s is not in %s", id, text)
		return ""
	}
	name := nameIn("--fleet", "shop")
	require.Equal(t, culprit, name)
	assert.Equal(t, culprit, nameIn("--duration", "2s"), "the servers alone name it too")

	require.Len(t, prom.alerts("HotKeyReachingRedis"), 1, "looking alone calms nothing")
	rules := filepath.Join(t.TempDir(), "calm.json")
	require.NoError(t, os.WriteFile(rules, fmt.Appendf(nil, `{"rules": [{"match": %q, "max_delay": "100ms"}]}`, name), 0o600))
	t.Logf("%s", hotkeyscan("rules", "set", rules, "-u", url, "--fleet", "shop", "--for", "1h", "--yes"))

	prom.await("the alert to clear", func() bool { return len(prom.alerts("HotKeyReachingRedis")) == 0 })
	// It cleared because the load went, and not because the traffic or the series did.
	prom.awaitData(fmt.Sprintf(`count(hotkey_key_requests_per_second{id=%q, op="read"} > %d) == 2 and on () id_node:hotkey_load:sum{id=%[1]q} < %[2]d`, id, loadLimit))
	after := s.shareReachingRedis()
	t.Logf("%.0f%% of the reads reached Redis before, and %.0f%% after", 100*before, 100*after)
	assert.Less(t, after, before/2)
}
