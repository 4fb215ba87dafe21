package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func runDemo(t *testing.T, url string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), options{url: url, step: 250 * time.Millisecond, linger: time.Millisecond}, &out))
	assert.Contains(t, out.String(), "item:42")
	return out.String()
}

func TestItLeavesTheUsersServerAsItWas(t *testing.T) {
	server := redistest.Start(t)
	rdb := server.Client(t)
	require.NoError(t, rdb.Set(t.Context(), "item:42", "theirs", 0).Err())
	runDemo(t, "redis://"+server.Addr)
	assert.Equal(t, []string{"item:42"}, rdb.Keys(t.Context(), "*").Val())
	assert.Equal(t, "theirs", rdb.Get(t.Context(), "item:42").Val())
}

func TestItSaysWhenItUsesMiniredis(t *testing.T) {
	t.Setenv("HEATSINK_REDIS_SERVER", "no-such-program")
	assert.Contains(t, runDemo(t, ""), "miniredis")
}
