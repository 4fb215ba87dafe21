package glob

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func requireAgreement(t *testing.T, rdb *redis.Client, pattern string, names []string) {
	t.Helper()
	matches, err := rdb.Keys(t.Context(), pattern).Result()
	require.NoError(t, err)
	p := Compile(pattern)
	for _, name := range names {
		require.Equal(t, slices.Contains(matches, name), p.Match(name), "pattern %q, name %q", pattern, name)
	}
}

func TestAgreesWithTheServer(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	random := rand.New(rand.NewPCG(1, 2))
	text := func(alphabet string, most int) string {
		b := make([]byte, 1+random.IntN(most))
		for i := range b {
			b[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(b)
	}
	names := make([]string, 200)
	for i := range names {
		names[i] = text(`aaabbc-]^\*`, 4)
		require.NoError(t, rdb.Set(t.Context(), names[i], 1, 0).Err())
	}
	for range 1500 {
		requireAgreement(t, rdb, text(`aabc**?[[]]^-\`, 7), names)
	}
}

func FuzzAgreesWithTheServer(f *testing.F) {
	rdb := redistest.Start(f).Client(f)
	f.Add("item:*", "item:1")
	f.Add(`a[^b-d\]]?*\`, `axy\`)
	f.Fuzz(func(t *testing.T, pattern, name string) {
		// The server orders bytes over 127 by the sign of C's char, which varies
		// by platform, and old ones take exponential time over many stars.
		unportable := strings.Contains(pattern, "-") && strings.ContainsFunc(pattern, func(r rune) bool { return r > 127 })
		if name == "" || unportable || strings.Count(pattern, "*") > 5 || len(name) > 64 {
			t.Skip()
		}
		require.NoError(t, rdb.FlushDB(t.Context()).Err())
		require.NoError(t, rdb.Set(t.Context(), name, 1, 0).Err())
		requireAgreement(t, rdb, pattern, []string{name})
	})
}

func TestManyStarsDoNotBlowUp(t *testing.T) {
	p := Compile(strings.Repeat("a*", 200) + "b")
	require.False(t, p.Match(strings.Repeat("a", 1000)))
	require.True(t, p.Match(strings.Repeat("a", 1000)+"b"))
}
