package status

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey/internal/serve"
)

func TestFlappingKeysPushOutNoIncident(t *testing.T) {
	for _, flapping := range []int{4, 300} {
		var h history
		cool := func(name string, peak float64) {
			h.cool(snapshot{Key: Key{Name: name}, Conduct: serve.Conduct{Peak: serve.Peak{Requests: peak}}})
		}
		cool("incident", 2000)
		cool("incident", 150)
		for i := range 600 {
			cool(strconv.Itoa(i%flapping), 110)
		}
		cool("latest", 100)
		cooled := h.lastCooled()
		assert.Len(t, cooled, min(flapping+2, cooledKeys))
		assert.Equal(t, "latest", cooled[0].Name)
		i := slices.IndexFunc(cooled, func(k cooledKey) bool { return k.Name == "incident" })
		require.Positive(t, i)
		assert.Equal(t, 2000.0, cooled[i].Peak.Requests)
		assert.Equal(t, 2, cooled[i].times)
	}
}
