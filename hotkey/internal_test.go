package hotkey

import (
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/heatsink/heatsink/internal/glob"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestASuggestedPatternMatchesItsKey(t *testing.T) {
	for key, want := range map[string]string{"item:42": "item:*", "plain": "plain", `a*[\?:b`: `a\*\[\\\?:*`, "bin\xff:1": "bin*", "": "*"} {
		pattern := glob.Compile(patternFor(key))
		assert.Equal(t, want, patternFor(key))
		assert.True(t, pattern.Match(key), key)
	}
}

func TestWhatCountsAsAnOutage(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	for text, want := range map[string]bool{
		"LOADING Redis is loading": true, "BUSY Redis is busy running a script": true, "CLUSTERDOWN down": true,
		"NOAUTH required": false, "NOPERM no": false, "WRONGPASS no": false, "WRONGTYPE no": false, "BUSYKEY exists": false,
	} {
		assert.Equal(t, want, isOutage(rdb.Eval(t.Context(), "return {err = ARGV[1]}", nil, text).Err()), text)
	}
	assert.False(t, isOutage(&net.OpError{Op: "remote error", Err: errors.New("tls: bad certificate")}))
}
