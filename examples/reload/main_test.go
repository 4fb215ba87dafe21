package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestAGoodFileTakesEffectAndABadOneChangesNothing(t *testing.T) {
	hk, err := hotkey.New(redistest.Start(t).Client(t), hotkey.Config{})
	require.NoError(t, err)
	require.NoError(t, redistest.Closing(t, hk).Pin("item:1", time.Hour))
	file, ticks := &ruleFile{path: filepath.Join(t.TempDir(), "rules.json"), hook: hk}, make(chan time.Time)
	go file.follow(t.Context(), ticks)
	shipped, err := os.ReadFile("rules.json")
	require.NoError(t, err)

	for _, step := range []struct{ text, rule string }{
		{string(shipped), "item:*"},
		{`{"rules": [{"match": "i*"`, "item:*"},
		{`{"rules": [{"match": "i*", "stale_if_error": "1s"}]}`, "item:*"},
		{`{"rules": [{"match": "i*"}]}`, "i*"},
	} {
		require.NoError(t, os.WriteFile(file.path, []byte(step.text), 0o600))
		ticks <- time.Time{}
		ticks <- time.Time{} // taken once the first has been handled
		assert.Equal(t, step.rule, hk.Hot()[0].Rule)
	}
}
