package hotkey_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestThePageInABrowser(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>\xff\x1b"
	r, next := newRig(t, hotkey.Config{}), newRig(t, hotkey.Config{})
	r.heat(markup, strings.Repeat("x", 1000))
	for i := range 150 {
		r.heat("item:" + strconv.Itoa(i))
	}
	var process atomic.Pointer[rig]
	process.Store(r)
	report := make(chan sightings, 1)

	mux := http.NewServeMux()
	mux.HandleFunc("/some/prefix/", func(w http.ResponseWriter, request *http.Request) {
		if r := process.Load(); r != nil {
			r.Handler().ServeHTTP(w, request)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><iframe width=390 height=700></iframe><script src=visit.js></script>
			<script>frame.src = '/some/prefix/hot?q=%s'</script>`, idOf(markup))
	})
	mux.Handle("/visit.js", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/stop", func(http.ResponseWriter, *http.Request) { process.Store(nil) })
	mux.HandleFunc("/restart", func(http.ResponseWriter, *http.Request) { process.Store(next) })
	mux.HandleFunc("/close", func(http.ResponseWriter, *http.Request) { assert.NoError(t, next.Close()) })
	mux.HandleFunc("/seen", func(_ http.ResponseWriter, request *http.Request) {
		var seen sightings
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&seen))
		report <- seen
	})
	site := httptest.NewServer(mux)
	defer site.Close()
	redistest.Browse(t, site.URL, 30*time.Second)

	require.Len(t, report, 1, "the visit came to its end")
	seen := <-report
	assert.Equal(t, []string{`<img src=x onerror=alert(1)>\xff\x1b`}, seen.Linked)
	assert.Zero(t, seen.Markup)
	assert.True(t, seen.RatesInView && seen.FitsPhone && seen.FitsDesktop && seen.Steady, "%+v", seen)
	assert.Less(t, seen.TallestName, 80)
	assert.Equal(t, "item:99", seen.Risen)
	assert.Equal(t, "?q=xxx", seen.Search)
	assert.Equal(t, 1000, seen.Selected, "what Copy has selected outlasts a refresh")
	assert.Regexp(t, `No answer .* figures \d+ s old`, seen.Stopped)
	assert.Contains(t, seen.Restarted, "restarted")
	assert.Contains(t, seen.Closed, "The hook is closed")
	assert.NotContains(t, seen.Closed, "No key is hot")
}

// sightings is what testdata/visit.js reports.
type sightings struct {
	Linked                                      []string
	Markup, TallestName, Selected               int
	RatesInView, FitsPhone, FitsDesktop, Steady bool
	Risen, Search, Stopped, Restarted, Closed   string
}
