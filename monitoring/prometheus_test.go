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
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

const (
	// loadLimit replaces the rules' 5,000 requests a second, so that a busy machine reaches it too.
	loadLimit = 100
	patience  = 2 * time.Minute
)

// serve mounts the metrics and the live page as the manual does, and returns their address.
func serve(t *testing.T, hk *hotkey.Hook, more ...prometheus.Collector) string {
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(append(more, hk.Collector())...)
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/debug/hotkeys", hk.Handler())
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.Listener.Addr().String()
}

// scaledRules are the shipped rules, with nothing changed but the limit and how long they wait.
func scaledRules(t *testing.T) string {
	rules := strings.Replace(read(t, "rules.yml"), "vector(5000)", fmt.Sprintf("vector(%d)", loadLimit), 1)
	return regexp.MustCompile(`for: \d+[sm]`).ReplaceAllString(rules, "for: 2s")
}

type prometheusServer struct {
	t    *testing.T
	addr string
}

func startPrometheus(t *testing.T, targets ...string) prometheusServer {
	dir := t.TempDir()
	config := fmt.Sprintf(`{global: {scrape_interval: 1s, evaluation_interval: 500ms}, rule_files: [rules.yml],
  scrape_configs: [{job_name: app, static_configs: [{targets: ["%s"]}]}]}`, strings.Join(targets, `", "`))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yml"), []byte(scaledRules(t)), 0o600))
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
	return prometheusServer{t, address[1]}
}

// get leaves data as it is while Prometheus is starting.
func (p prometheusServer) get(path string, data any) {
	response, err := http.Get("http://" + p.addr + "/api/v1/" + path)
	require.NoError(p.t, err)
	defer func() { require.NoError(p.t, response.Body.Close()) }()
	if response.StatusCode != http.StatusServiceUnavailable {
		require.Equal(p.t, http.StatusOK, response.StatusCode, path)
		require.NoError(p.t, json.NewDecoder(response.Body).Decode(&struct{ Data any }{data}))
	}
}

func (p prometheusServer) await(what string, done func() bool) {
	p.t.Helper()
	poll := time.Tick(100 * time.Millisecond)
	for deadline := time.Now().Add(patience); !done(); <-poll {
		require.True(p.t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

func (p prometheusServer) awaitData(query string) {
	p.t.Helper()
	p.await(query, func() bool {
		var data struct{ Result []json.RawMessage }
		p.get("query?query="+url.QueryEscape(query), &data)
		return len(data.Result) > 0
	})
}

type alert struct {
	State               string
	Labels, Annotations map[string]string
}

// alerts returns those of that name that are pending or firing.
func (p prometheusServer) alerts(name string) []alert {
	var data struct{ Alerts []alert }
	p.get("alerts", &data)
	return slices.DeleteFunc(data.Alerts, func(a alert) bool { return a.Labels["alertname"] != name })
}

// awaitAlert waits until there is exactly one alert of that name, and it fires.
func (p prometheusServer) awaitAlert(name string) alert {
	p.t.Helper()
	var alerts []alert
	p.await(name, func() bool {
		alerts = p.alerts(name)
		return len(alerts) == 1 && alerts[0].State == "firing"
	})
	return alerts[0]
}
