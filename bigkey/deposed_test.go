package bigkey

import (
	"bytes"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

// pause is an empty reader that is called when its turn comes.
type pause func()

func (f pause) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

// The old primary takes writes for many seconds after a failover, and then loses them.
func TestWorkOnADeposedPrimaryIsNotCalledDone(t *testing.T) {
	t.Parallel()
	// deposed returns a Sentinel's address, through which the n-th look at it comes after a failover.
	deposed := func(t *testing.T, n int) (Server, node) {
		s := redistest.StartSentinel(t)
		fill(t, on(t, s.Primary), "hash", "k", 400)
		redistest.AwaitCaughtUp(t, s.Primary.Client(t), s.Replica.Client(t))
		addr := redistest.StartTripwire(t, s.Sentinel, "\r\nMASTERS\r\n", n, func() bool { s.Failover(t); return true })
		return Server{Addr: addr, MaxLoad: 100, Timeout: time.Minute}, on(t, s.Replica)
	}
	t.Run("restore", func(t *testing.T) {
		t.Parallel()
		elsewhere := start(t)
		fill(t, elsewhere, "list", "saved", 400)
		s, file := redistest.StartSentinel(t), read(t, backedUp(t, elsewhere, "saved"))
		half := len(file) / 2
		in := io.MultiReader(bytes.NewReader(file[:half]), pause(func() { s.Failover(t) }), bytes.NewReader(file[half:]))
		outcomes, err := Restore(t.Context(), at(s.Sentinel.Addr), in, RestoreOptions{})
		require.NoError(t, err)
		assert.Contains(t, resultsByName(outcomes)["saved"], "left: ")
		assert.Empty(t, on(t, s.Replica).Keys(t.Context(), "*").Val())
	})
	t.Run("split", func(t *testing.T) {
		t.Parallel()
		server, promoted := deposed(t, 5)
		_, err := Split(t.Context(), server, SplitOptions{Key: "k", Parts: 2})
		assert.ErrorContains(t, err, "its node failed over")
		assert.Equal(t, []string{"k"}, promoted.Keys(t.Context(), "*").Val())
	})
	t.Run("gradual", func(t *testing.T) {
		t.Parallel()
		server, _ := deposed(t, 5)
		result := ran(t, planned(t, server, UnlinkOptions{Names: []string{"k"}}), RunOptions{Gradual: true})["k"]
		assert.Regexp(t, "unfinished: .*k:bigkeyscan-trash-.*its node failed over", result)
	})
}
