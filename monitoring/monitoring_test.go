// Package monitoring_test holds the rules and the dashboard against a real Prometheus.
package monitoring_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestRules(t *testing.T) {
	output, err := exec.Command(redistest.Program(t, "promtool"), "test", "rules", "rules_test.yml").CombinedOutput()
	require.NoError(t, err, string(output))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "rules.yml"), -1) {
		assert.Contains(t, read(t, "rules_test.yml"), "- alertname: "+alert[1]+"\n", "it has no firing case")
		assert.Contains(t, read(t, "../docs/alerts.md"), "### "+alert[1]+"\n")
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// startPrometheus returns a function that runs a query and gives the labels of its results.
func startPrometheus(t *testing.T, rules, target string) func(query string) []map[string]string {
	dir := t.TempDir()
	config := fmt.Sprintf(`{global: {scrape_interval: 500ms, evaluation_interval: 500ms}, rule_files: [rules.yml], scrape_configs: [
  {job_name: app, static_configs: [{targets: [%[1]q]}]},
  {job_name: textfile, metrics_path: /textfile, static_configs: [{targets: [%[1]q]}]}]}`, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(rules), 0o600))
	cmd := exec.CommandContext(t.Context(), redistest.Program(t, "prometheus"),
		"--config.file", filepath.Join(dir, "prometheus.yml"), "--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:0")
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })

	var address []string
	listening := regexp.MustCompile(`Listening on.* address=(127\.0\.0\.1:[1-9]\d*)`)
	for lines := bufio.NewScanner(log); address == nil; address = listening.FindStringSubmatch(lines.Text()) {
		require.True(t, lines.Scan(), "Prometheus did not start")
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	return func(query string) (results []map[string]string) {
		response, err := http.PostForm("http://"+address[1]+"/api/v1/query", url.Values{"query": {query}})
		require.NoError(t, err)
		defer func() { require.NoError(t, response.Body.Close()) }()
		if response.StatusCode == http.StatusServiceUnavailable {
			return nil
		}
		require.Equal(t, http.StatusOK, response.StatusCode, query)
		var body struct {
			Data struct {
				Result []struct{ Metric map[string]string }
			}
		}
		require.NoError(t, json.NewDecoder(response.Body).Decode(&body))
		for _, result := range body.Data.Result {
			results = append(results, result.Metric)
		}
		return results
	}
}

func scanForBigKeys(t *testing.T, addr string) []byte {
	text, err := exec.Command("go", "run", "../cmd/bigkeyscan", "-u", "redis://"+addr, "--format", "prometheus").Output()
	require.NoError(t, err)
	return text
}

func TestPrometheusSeesTheAlertAndEveryPanel(t *testing.T) {
	ctx, cluster := t.Context(), redistest.StartCluster(t, 2, 0)
	rdb := cluster.Client(t)
	require.NoError(t, rdb.Set(ctx, "big", strings.Repeat("x", 2<<20), 0).Err())
	textfile := scanForBigKeys(t, cluster.Primaries[0].Addr)
	hk, err := hotkey.New(rdb, hotkey.Config{Fleet: &hotkey.Fleet{Name: "shop"}, Rules: []hotkey.Rule{
		{Match: "item:*", MaxStale: time.Second, ShowKeys: true},
	}})
	require.NoError(t, err)
	rdb.AddHook(redistest.Closing(t, hk))

	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(hk.Collector())
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("/textfile", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = w.Write(textfile)
	})
	app := httptest.NewServer(mux)
	t.Cleanup(app.Close)

	var load sync.WaitGroup
	t.Cleanup(load.Wait)
	load.Go(func() {
		for ctx.Err() == nil {
			rdb.Get(ctx, "banner")
			for range 5 {
				rdb.Get(ctx, "item:42")
			}
		}
	})
	// The limit is lowered as a user would, so that a busy machine reaches it too.
	rules := strings.NewReplacer("vector(5000)", "vector(100)", "for: 30s", "for: 2s").Replace(read(t, "rules.yml"))
	query := startPrometheus(t, rules, app.Listener.Addr().String())
	awaitData := func(expr string) (results []map[string]string) {
		require.Eventually(t, func() bool { return len(query(expr)) > 0 }, 2*time.Minute, 100*time.Millisecond, expr)
		return query(expr)
	}

	firing := awaitData(`ALERTS{alertname="HotKeyReachingRedis", alertstate="firing"}`)
	require.Len(t, firing, 1, "the absorbed key is hotter, and must not page")
	hot := hk.Hot()
	require.Len(t, hot, 2)
	assert.Equal(t, []string{"banner", firing[0]["id"], firing[0]["node"]}, []string{hot[1].Name, hot[1].ID, hot[1].Node})
	assert.NotEmpty(t, awaitData(`ALERTS{alertname="BigKeysFound", alertstate="firing"}`)[0]["target"])

	var dashboard struct {
		Panels []struct {
			Datasource struct{ UID string }
			Targets    []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		assert.Equal(t, "${datasource}", panel.Datasource.UID)
		for _, target := range panel.Targets {
			awaitData(strings.NewReplacer("$client", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
}
