package detect

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/heatsink/heatsink/internal/rules"
)

// SetRules gives every record its new rule. A long key starts over, since its
// name is not kept. Calls must not overlap.
func (d *Detector[S]) SetRules(set *rules.Set, now time.Duration) {
	d.mu.Lock()
	d.rules.Store(&ruleSet{set, nominationCount(set.MinHotAt), int(min(math.Ceil(d.hotSize/2/set.MaxHotAt), math.MaxInt32))})
	records := append(d.hotRecords(), d.candidates.Keys()...)
	d.mu.Unlock()
	for _, rec := range records {
		d.setRule(rec, set.Match(rec.Name), now)
	}
}

func (d *Detector[S]) setRule(rec *Record[S], r *rules.Rule, now time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch k := rec.IfHot(); {
	case k == nil && (r.Ignore || rec.Long):
		d.dismiss(rec)
	case r.Ignore || rec.Long:
		d.cool(k, now)
	case k == nil:
		rec.rule.Store(r)
	default:
		d.owner.RuleChanged(k, rec.rule.Swap(r))
	}
}

// Pinner is who pins a key. Neither ends the other's pin.
type Pinner int

// The process itself, and whoever publishes for its fleet.
const (
	Process Pinner = iota
	Fleet
)

// Pin keeps a key hot until then, in place of any earlier Pin by the same Pinner.
// With a nil error and a time to come, the key is hot.
func (d *Detector[S]) Pin(by Pinner, key string, until, now time.Duration) error {
	pin := func(h *hold) { h.pinnedUntil[by] = until }
	if len(key) > MaxKeyBytes {
		return fmt.Errorf("cannot pin a key of over %d bytes", MaxKeyBytes)
	}
	if until <= now {
		if rec, _ := d.Find(key); rec != nil {
			rec.changeHold(pin)
		}
		return nil
	}
	rec := d.nominate(key, nil, nil, now, func(rec *Record[S]) {
		rec.changeHold(pin)
		if d.promote(rec, now); rec.IfHot() == nil {
			d.contenders = append(d.contenders, rec)
			d.contest(now)
			d.dismiss(rec)
		}
	})
	switch {
	case rec == nil:
		return errors.New("cannot pin a key that is ignored")
	case rec.IfHot() == nil:
		return fmt.Errorf("cannot pin more than MaxKeys (%d) keys", d.cfg.MaxKeys)
	}
	return nil
}

// SetFleetRate keeps a key hot until then, if there is room, for the requests a
// second that it has in all processes.
func (d *Detector[S]) SetFleetRate(key string, rate float64, until, now time.Duration) {
	if len(key) <= MaxKeyBytes {
		d.nominate(key, nil, nil, now, func(rec *Record[S]) {
			rec.changeHold(func(h *hold) { h.fleetUntil, h.fleetRate = until, rate })
			d.promote(rec, now)
		})
	}
}
