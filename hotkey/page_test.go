package hotkey_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func (r *rig) request(method, target string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	r.Handler().ServeHTTP(response, httptest.NewRequest(method, target, nil))
	return response
}

// pageView and keyView are what the tests read of the page's JSON.
type pageView struct {
	CountOnly    string `json:"count_only"`
	Tracking     map[string]string
	Keys, Cooled []keyView
}

type keyView struct {
	Name, Node, Rule, Why string
	Since, Until          time.Time
	History               [60]float64
	Help                  *hotkey.Rule
}

func (r *rig) page() (view pageView, byName map[string]keyView) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal(r.request("GET", "/any/prefix/?format=json").Body.Bytes(), &view))
	byName = map[string]keyView{}
	for _, k := range view.Keys {
		byName[k.Name] = k
	}
	return view, byName
}

func TestThePageSaysWhyAKeyIsNotAbsorbedAndWhatWouldHelp(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow, Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Hour}}})
	r.cached("item:absorbed")
	r.heat("banner:[home]:1", "stock:1", "item:fresh", "item:random", "item:tx")
	for range 300 {
		r.get("item:absorbed")
		r.get("banner:[home]:1")
		r.rdb.Incr(bg, "stock:1")
		r.rdb.Get(hotkey.Fresh(bg), "item:fresh")
		r.rdb.SRandMember(bg, "item:random")
		tx := r.rdb.TxPipeline()
		tx.Get(bg, "item:tx")
		_, _ = tx.Exec(bg)
	}
	var keys map[string]keyView
	r.await("the hits outweigh the reads before the first fill", func() bool {
		r.get("item:absorbed")
		_, keys = r.page()
		return keys["item:absorbed"].Why == ""
	})
	assert.Equal(t, []string{"item:*", r.server.Addr}, []string{keys["item:absorbed"].Rule, keys["item:absorbed"].Node})
	for key, why := range map[string]string{
		"banner:[home]:1": "No rule", "stock:1": "by writes", "item:fresh": "Fresh", "item:random": "cannot be reused", "item:tx": "transaction",
	} {
		assert.Contains(t, keys[key].Why, why)
	}
	assert.Positive(t, keys["stock:1"].Help.Limit)

	require.NoError(t, r.SetRules([]hotkey.Rule{*keys["banner:[home]:1"].Help}))
	r.cached("banner:[home]:1")
	require.NoError(t, r.rdb.Do(bg, "select", 1).Err())
	view, keys := r.page()
	assert.Contains(t, view.CountOnly, "SELECT")
	assert.Contains(t, keys["stock:1"].Why, "only counts")
}

func TestThePageKeepsHistoryAndCooledKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: 200 * time.Millisecond})
	stop := inBackground(t, 2, func() { r.get("k") })
	r.await("the key has a history", func() bool {
		_, keys := r.page()
		return keys["k"].History[59] > 0
	})
	stop()
	r.await("it is listed as cooled", func() bool {
		view, _ := r.page()
		return len(view.Keys) == 0 && len(view.Cooled) > 0
	})
	view, _ := r.page()
	assert.Equal(t, "k", view.Cooled[0].Name)
	assert.True(t, view.Cooled[0].Until.After(view.Cooled[0].Since))
	assert.Equal(t, http.StatusMethodNotAllowed, r.request("POST", "/").Code)
}

func TestABrowserShowsNamesAsText(t *testing.T) {
	t.Parallel()
	browser := redistest.Program(t, "chromium")
	r := newRig(t, hotkey.Config{})
	r.heat("<img src=x onerror=alert(1)>\xff\x1b")
	r.get("<img src=x onerror=alert(1)>\xff\x1b")
	mux := http.NewServeMux()
	mux.Handle("/some/prefix/", http.StripPrefix("/some/prefix", r.Handler()))
	site := httptest.NewServer(mux)
	defer site.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--virtual-time-budget=1500", "--dump-dom", site.URL + "/some/prefix/hot",
	}
	if os.Geteuid() == 0 {
		args = append([]string{"--no-sandbox"}, args...)
	}
	ctx, cancel := context.WithTimeout(bg, 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, browser, args...).Output()
	require.NoError(t, err)
	assert.Contains(t, string(dom), `<code class="name">&lt;img src=x onerror=alert(1)&gt;\xff\x1b</code>`)
	assert.Contains(t, string(dom), "<polyline")
	assert.NotContains(t, string(dom), "<img")
}
