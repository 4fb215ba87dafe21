package status

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/glob"
)

func throughJSON(t *testing.T, key string) *glob.Pattern {
	t.Helper()
	pattern, _ := patternFor(key)
	text, err := json.Marshal(pattern)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &pattern))
	require.LessOrEqual(t, len(pattern), glob.MaxBytes)
	return new(glob.Compile(pattern))
}

func TestASuggestedPatternMatchesOnlyItsKey(t *testing.T) {
	for key, other := range map[string]string{
		"item:42": "item:43", "*": "a", `a*[\?:b`: `ab[\?:b`, "é\x00\ufffd": "é\x00", "\xff": "a", strings.Repeat("\xff", 1024): "\xff",
	} {
		assert.True(t, throughJSON(t, key).Match(key), "%q", key)
		assert.False(t, throughJSON(t, key).Match(other), "%q", key)
	}
}

func TestEveryByteHasANarrowPattern(t *testing.T) {
	for b := range 256 {
		key, matches := string([]byte{byte(b)}), 0
		pattern := throughJSON(t, key)
		assert.True(t, pattern.Match(key), b)
		for other := range 256 {
			if pattern.Match(string([]byte{byte(other)})) {
				matches++
			}
		}
		if neverInUTF8 := b == 0xc0 || b == 0xc1 || b >= 0xf5; !neverInUTF8 {
			assert.LessOrEqual(t, matches, 2, b)
		}
	}
}
