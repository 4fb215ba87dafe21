package status

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/heatsink/heatsink/internal/glob"
)

func TestASuggestedPatternMatchesItsKey(t *testing.T) {
	for key, want := range map[string]string{"item:42": "item:*", "plain": "plain", `a*[\?:b`: `a\*\[\\\?:*`, "bin\xff:1": "bin*", "": "*"} {
		pattern := glob.Compile(patternFor(key))
		assert.Equal(t, want, patternFor(key))
		assert.True(t, pattern.Match(key), key)
	}
}
