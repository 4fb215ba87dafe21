package main

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/heat"
	"github.com/heatsink/heatsink/cmd/internal/cli"
	"github.com/heatsink/heatsink/internal/redistest"
)

func startWithHotKeys(t *testing.T) (*redistest.Server, *redis.Client) {
	s := redistest.Start(t)
	if !s.Knows(t, "hotkeys") {
		t.Skip("the server has no HOTKEYS")
	}
	rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2}))
	keepReading(t, rdb, "hot")
	return s, rdb
}

// hotKeysField returns a field of the server's session, or nil if it has none.
func hotKeysField(t *testing.T, rdb *redis.Client, name string) any {
	reply, err := rdb.Do(t.Context(), "HOTKEYS", "GET").Slice()
	if errors.Is(err, redis.Nil) {
		return nil
	}
	require.NoError(t, err)
	fields := reply[0].([]any)
	return fields[slices.Index(fields, any(name))+1]
}

func startTheirs(t *testing.T, rdb *redis.Client) {
	assert.NoError(t, rdb.Do(t.Context(), "HOTKEYS", "START", "METRICS", 1, "CPU", "SAMPLE", 977).Err())
}

func TestAnotherHotKeysSessionIsLeftAlone(t *testing.T) {
	s, rdb := startWithHotKeys(t)
	startTheirs(t, rdb)
	for _, active := range []int{1, 0} {
		r := scanJSON(t, 0, s.Addr, "")
		assert.Equal(t, heat.Monitor, r.Keys[0].Method)
		assert.Contains(t, r.Notes[0], "another session")
		assert.EqualValues(t, 977, hotKeysField(t, rdb, "sample-ratio"))
		assert.EqualValues(t, active, hotKeysField(t, rdb, "tracking-active"))
		rdb.Do(t.Context(), "HOTKEYS", "STOP")
	}
}

func TestASessionThatReplacedOursIsLeftAlone(t *testing.T) {
	for marker, turn := range map[string]int{"\r\nSTART\r\n": 1, "\r\nMONITOR\r\n": 2} {
		s, rdb := startWithHotKeys(t)
		addr := redistest.StartTripwire(t, s, marker, turn, func() bool {
			rdb.Do(t.Context(), "HOTKEYS", "STOP")
			startTheirs(t, rdb)
			return true
		})
		assert.Equal(t, heat.Monitor, scanJSON(t, 0, addr, "").Keys[0].Method)
		assert.EqualValues(t, 977, hotKeysField(t, rdb, "sample-ratio"))
		assert.EqualValues(t, 1, hotKeysField(t, rdb, "tracking-active"))
	}
}

func TestNoSessionOfOursKeepsRunning(t *testing.T) {
	s, rdb := startWithHotKeys(t)
	assert.Equal(t, heat.HotKeys, scanJSON(t, 0, s.Addr, "").Keys[0].Method)
	assert.Nil(t, hotKeysField(t, rdb, "tracking-active"))

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	addr := redistest.StartTripwire(t, s, "\r\nMONITOR\r\n", 2, func() bool { interrupt(); return true })
	assert.Equal(t, cli.ExitIncomplete, runScan(ctx, addr, "--duration 1h").status)
	assert.Nil(t, hotKeysField(t, rdb, "tracking-active"))

	// As after a crash, the server never hears STOP.
	addr = redistest.StartTripwire(t, s, "\r\nSTOP\r\n", 1, func() bool { return false })
	assert.Equal(t, cli.ExitIncomplete, runScan(t.Context(), addr, "--duration 500ms").status)
	redistest.Await(t, "the session to end", func() bool { return hotKeysField(t, rdb, "tracking-active") == int64(0) })
}
