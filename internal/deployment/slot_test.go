package deployment

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestSlotAndSiblingAgreeWithTheServer(t *testing.T) {
	rdb := redistest.Start(t, "--cluster-enabled", "yes").Client(t)
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		name := make([]byte, random.IntN(7))
		for i := range name {
			name[i] = "{}ab\x00\xff"[random.IntN(6)]
		}
		key := string(name)
		sibling := Sibling(key, "test")
		require.True(t, strings.HasPrefix(sibling, key+":"))
		for _, name := range []string{key, sibling} {
			slot, err := rdb.ClusterKeySlot(t.Context(), name).Result()
			require.NoError(t, err)
			require.EqualValues(t, slot, Slot(key), "%q", name)
		}
	}
}
