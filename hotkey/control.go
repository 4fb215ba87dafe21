package hotkey

import (
	"errors"
	"fmt"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
)

var errClosed = errors.New("hotkey: the Hook is closed")

// SetRules replaces the rules at once, also for what is cached already. A key
// whose rule serves it as before keeps its entries. After an error, the old
// rules stay in force.
func (h *Hook) SetRules(rules []Rule) error {
	set, err := compileRules(rules, &h.cfg, h.topology.Sharded())
	if err == nil && set.stale && h.onReplica.Load() {
		err = errors.New("MaxStale needs a primary, and the client reaches only a replica")
	}
	if err != nil {
		return fmt.Errorf("hotkey: %w", err)
	}
	h.rulesMu.Lock()
	defer h.rulesMu.Unlock()
	if h.ctx.Err() != nil {
		return errClosed
	}
	if err := h.prepareFor(set); err != nil {
		return fmt.Errorf("hotkey: %w", err)
	}
	h.detector.setRules(set, clock.Now())
	return nil
}

// Pin makes a key hot from now on, for d, whatever its traffic. It replaces an
// earlier Pin of the key, so a d of zero ends one. It fails for a key that a rule
// ignores or that is over 1 KiB, and when MaxKeys keys are pinned already.
func (h *Hook) Pin(key string, d time.Duration) error {
	now := clock.Now()
	pin := func(hold *hold) { hold.pinnedUntil = now + min(d, clock.Forever) }
	switch {
	case h.ctx.Err() != nil:
		return errClosed
	case len(key) > maxKeyBytes:
		return fmt.Errorf("hotkey: cannot pin a key of over %d bytes", maxKeyBytes)
	case d <= 0:
		if rec, _ := h.detector.find(key); rec != nil {
			rec.change(pin)
		}
		return nil
	}
	rec := h.detector.holdHot(key, now, pin)
	if rec == nil {
		return errors.New("hotkey: cannot pin a key that is ignored")
	}
	if !h.detector.admitNow(rec, now) {
		return fmt.Errorf("hotkey: cannot pin more than MaxKeys (%d) keys", h.cfg.MaxKeys)
	}
	return nil
}

// SetObserveOnly turns serving and Limits off or back on. While it is on, every
// command goes to Redis, and the Hook reports what it would have absorbed.
func (h *Hook) SetObserveOnly(observeOnly bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.observeOnly = observeOnly
	h.updateMode()
}
