package hotkey

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
)

// joinFleet needs the client's chain, so that the counting goes past the hooks.
func (h *Hook) joinFleet() {
	var probeAt time.Duration
	for h.root.Load() == nil {
		if now := clock.Now(); h.chainsBuilt.Load() > 0 && now >= probeAt {
			probeAt = now + sweepInterval
			go h.sendProbe(context.Background())
		}
		if clock.Sleep(h.ctx, 10*time.Millisecond) != nil {
			return
		}
	}
	h.fleet.Run(h.ctx, func(_ context.Context, cmd redis.Cmder) error {
		return h.runOwn(ownDeadline(), func(ctx context.Context) error { return h.root.Load().next(ctx, cmd) })
	})
}

func (h *Hook) reportToFleet(key string) {
	if len(key) <= maxKeyBytes && !h.detector.rules.Load().match(key).Ignore {
		h.fleet.AddSample(key)
	}
}

func (h *Hook) fleetHot(key string, rate float64, until time.Duration) {
	if len(key) <= maxKeyBytes {
		h.detector.holdHot(key, clock.Now(), func(hold *hold) { hold.fleetUntil, hold.fleetRate = until, rate })
	}
}
