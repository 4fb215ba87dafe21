package rules

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFirstMatchWinsAndTheSetSumsUp(t *testing.T) {
	set, err := Compile([]Settings{
		{Match: "item:secret", Ignore: true},
		{Match: "item:*", Threshold: 5, MaxStale: time.Second},
		{Regexp: regexp.MustCompile(`\d$`), Threshold: 1000},
	}, Defaults{Threshold: 100, Window: 2 * time.Second})
	require.NoError(t, err)
	for key, label := range map[string]string{"item:secret": "item:secret", "item:1": "item:*", "user:1": `/\d$/`, "other": ""} {
		assert.Equal(t, label, set.Match(key).Label)
	}
	assert.Equal(t, []float64{10, 200, 2000}, []float64{set.MinHotAt, set.Match("other").HotAt, set.MaxHotAt})
	assert.True(t, set.Stale)
	assert.True(t, IgnoreAll().Match("item:1").Ignore)
}
