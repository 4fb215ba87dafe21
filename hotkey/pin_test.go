package hotkey_test

import (
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
)

func TestAPinThatMeetsItsKeysCoolingHolds(t *testing.T) {
	const keys, workers, window = 2000, 64, 10 * time.Millisecond
	r := newRig(t, hotkey.Config{Window: window})
	pinAll := func(until time.Duration) {
		inParallel(workers, func(worker int) {
			for key := worker; key < keys; key += workers {
				assert.NoError(t, r.Pin(strconv.Itoa(key), until-clock.Now()))
				runtime.Gosched()
			}
		})
	}
	// Nothing outside can hold up cooling, so all pins end together, and the next come just then.
	for range 60 {
		end := clock.Now() + 2*window
		pinAll(end)
		r.awaitTime(end - 2*time.Millisecond)
		for clock.Now() < end {
			runtime.Gosched()
		}
		pinAll(end + time.Hour)
		pinned := slices.DeleteFunc(r.Hot(), func(k hotkey.Key) bool { return !k.Pinned })
		require.Equal(t, keys, len(pinned))
	}
}
