package main

import (
	"regexp"
	"strconv"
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
	assert.Contains(t, out.String(), "views:42")
	books := regexp.MustCompile(`(\d+) of \d+ sold, (\d+) left; (\d+) views, (\d+) counted`).FindAllStringSubmatch(out.String(), -1)
	require.Len(t, books, 2)
	for _, found := range books {
		sold, _ := strconv.Atoi(found[1])
		assert.Positive(t, sold)
		assert.Equal(t, strconv.Itoa(inStock-sold), found[2])
		assert.Equal(t, found[3], found[4])
	}
	return out.String()
}

func TestItLeavesTheUsersServerAsItWas(t *testing.T) {
	server := redistest.Start(t)
	rdb := server.Client(t)
	require.NoError(t, rdb.Set(t.Context(), "item:42", "theirs", 0).Err())
	assert.Regexp(t, `\d% .*\d% `, runDemo(t, "redis://"+server.Addr), "the processor time, with and without")
	assert.Equal(t, []string{"item:42"}, rdb.Keys(t.Context(), "*").Val())
	assert.Equal(t, "theirs", rdb.Get(t.Context(), "item:42").Val())
}

func TestItSaysWhenItUsesMiniredis(t *testing.T) {
	t.Setenv("HEATSINK_REDIS_SERVER", "no-such-program")
	assert.Contains(t, runDemo(t, ""), "miniredis")
}
