package hotkey_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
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
	Found        int
	Keys, Cooled []keyView
}

type keyView struct {
	Name, ID, Node, Rule, Why, Place string
	Reads, Peak                      float64
	PeakBytes                        float64 `json:"peak_bytes"`
	Times                            int
	Since, Until                     time.Time
	History                          [60]float64
	Remedies                         []struct {
		Rule hotkey.Rule
		Cost string
	}
}

func (r *rig) page() (pageView, map[string]keyView) {
	r.t.Helper()
	return r.pageFor("")
}

func (r *rig) pageFor(query string) (view pageView, byName map[string]keyView) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal(r.request("GET", "/any/prefix/?format=json&q="+url.QueryEscape(query)).Body.Bytes(), &view))
	byName = map[string]keyView{}
	for _, k := range view.Keys {
		byName[k.Name] = k
	}
	return view, byName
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

func TestThePeakOutlastsItsWindowAndAKeyHasOneRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: 200 * time.Millisecond})
	r.setOutside("k", strings.Repeat("x", 1000))
	r.heat("k")
	stop := inBackground(t, 2, func() { r.get("k") })
	var seen float64
	r.await("the key is busy for several windows", func() bool {
		k := r.hotKey("k")
		seen = k.Reads
		return seen > 100 && time.Since(k.Since) > time.Second
	})
	stop()
	for times := 1; times <= 2; times++ {
		r.heat("k")
		r.await("the key is idle", func() bool { return r.hotKey("k").Reads == 0 })
		view, keys := r.page()
		assert.Empty(t, view.Cooled)
		assert.Greater(t, keys["k"].Peak, seen/2)
		require.NoError(t, r.Pin("k", 0))
		r.await("it has cooled", func() bool { return r.hotKey("k") == nil })
		view, _ = r.page()
		require.Len(t, view.Cooled, 1)
		assert.Equal(t, times, view.Cooled[0].Times)
		assert.Equal(t, keys["k"].Peak, view.Cooled[0].Peak)
		assert.InEpsilon(t, 1000*view.Cooled[0].Peak, view.Cooled[0].PeakBytes, 0.2)
	}
}

func idOf(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key)))[:12] }

func TestTheFilterFindsAnyKeyByNameOrID(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Window: maxWindow, Threshold: 0.01})
	for i := range 300 {
		r.get("item:z" + strconv.Itoa(i))
	}
	long := strings.Repeat("long", 500)
	r.get(long)
	r.heat("bin\xff", "item:z")
	view, shown := r.page()
	require.Len(t, view.Keys, 200)
	require.Empty(t, shown["item:z"].ID)
	for query, key := range map[string]string{
		"item:z": "item:z", idOf("item:z"): "item:z", idOf("item:z")[:6]: "item:z", "ITEM:Z299": "item:z299",
		`n\xff`: "bin\xff", "bin\xff": "bin\xff", long: long, idOf(long): long, "longlong": long,
	} {
		view, _ := r.pageFor(query)
		require.NotEmpty(t, view.Keys, query)
		assert.Equal(t, idOf(key), view.Keys[0].ID, query)
		assert.True(t, view.Found == 1 || query == "item:z" && view.Found == 301, query)
	}
	view, _ = r.pageFor("no such key")
	assert.Empty(t, view.Keys)
}

func TestTheJSONKeepsTheFieldsOfVersion1(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{})
	r.heat("k")
	var text string
	r.await("there is advice", func() bool {
		r.get("k")
		text = r.request("GET", "/?format=json").Body.String()
		return strings.Contains(text, `"help":{"match":"k",`)
	})
	assert.Contains(t, text, `{"version":1,`)
	for field := range strings.FieldsSeq(`client time observe_only tracking hot_keys keys cooled name id node rule since
		reads writes bytes absorbed absorbable pinned fleet_rate history why`) {
		assert.Contains(t, text, `"`+field+`":`)
	}
}
