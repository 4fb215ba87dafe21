package hotkey

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A contender must beat a hot key by this factor, or near-equals would keep
// trading places.
const displacementMargin = 1.2

func (d *detector) promote(rec *record, now time.Duration) {
	switch {
	case !d.candidates.Contains(rec): // hot or dismissed meanwhile
	case len(d.hot) < d.maxKeys:
		d.candidates.Remove(rec)
		k := &hotKey{record: rec, since: now, warmAt: now}
		d.hot[k] = struct{}{}
		d.owner.heated(k, now)
		rec.hot.Store(k)
	case len(d.contenders) < d.capacity && !rec.contending.Swap(true):
		d.contenders = append(d.contenders, rec)
	}
}

func (d *detector) demote(k *hotKey, now time.Duration) {
	if _, ok := d.hot[k]; ok {
		delete(d.hot, k)
		d.index.unlink(k.record)
		d.owner.cooled(k, now)
	}
}

// hotKeys returns the hot keys, in no order.
func (d *detector) hotKeys() []*hotKey {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.AppendSeq(make([]*hotKey, 0, len(d.hot)), maps.Keys(d.hot))
}

// holdHot makes a key hot for as long as change says, if there is room. It returns
// nil for a key that is not to be counted.
func (d *detector) holdHot(key string, now time.Duration, change func(*hold)) *record {
	rules := d.rules.Load()
	rec := d.nominate(key, rules.match(key), rules, now)
	if rec == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	rec.change(change)
	d.promote(rec, now)
	return rec
}

func (r *record) change(change func(*hold)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.hold)
}

// review cools the keys that have been below half their threshold for a whole
// window, and forgets old traffic. One goroutine calls it, several times a
// window. It holds the lock only briefly, since nominations wait for it.
func (d *detector) review(now time.Duration) {
	var cold []*hotKey
	for _, k := range d.hotKeys() {
		read := k.read(now)
		k.writeHeavy.Store(read.writeHeavy(k.rule.Load().Limit))
		if d.load(k.record, read.traffic) >= 0.5 {
			k.warmAt = now
		} else if now-k.warmAt >= d.window && !read.held() {
			cold = append(cold, k)
		}
	}
	var candidates []*record
	aged := now-d.halvedAt >= d.window

	d.mu.Lock()
	for _, k := range cold {
		if !k.read(now).held() {
			d.demote(k, now)
		}
	}
	d.contest(now)
	if aged {
		candidates = d.candidates.Keys()
	}
	d.mu.Unlock()

	if aged {
		d.halvedAt = now
		d.sketch.Halve()
		d.dismissIdle(candidates, now)
	}
}

func (d *detector) dismissIdle(candidates []*record, now time.Duration) {
	idle := slices.DeleteFunc(candidates, func(rec *record) bool {
		read := rec.read(now)
		return read.traffic != traffic{} || read.held()
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, rec := range idle {
		d.dismiss(rec)
	}
}

type claimant struct {
	*record
	claim float64
}

func byClaim(records []*record, now time.Duration) []claimant {
	claimants := make([]claimant, len(records))
	for i, rec := range records {
		claimants[i] = claimant{rec, rec.read(now).claim()}
	}
	slices.SortFunc(claimants, func(a, b claimant) int { return cmp.Compare(a.claim, b.claim) })
	return claimants
}

// contest lets the strongest contenders displace the weakest hot keys.
func (d *detector) contest(now time.Duration) {
	if len(d.contenders) == 0 {
		return
	}
	incumbents := make([]*record, 0, len(d.hot))
	for k := range d.hot {
		incumbents = append(incumbents, k.record)
	}
	weakest, contenders := byClaim(incumbents, now), byClaim(d.contenders, now)
	d.contenders = nil
	for _, c := range slices.Backward(contenders) {
		c.contending.Store(false)
		if !d.candidates.Contains(c.record) {
			continue
		}
		if len(d.hot) == d.maxKeys {
			if len(weakest) == 0 || c.claim <= displacementMargin*weakest[0].claim {
				continue
			}
			d.demote(weakest[0].hot.Load(), now)
			weakest = weakest[1:]
		}
		d.promote(c.record, now)
	}
}

// setRules gives every record its new rule. A long key starts over, since its
// name is not kept.
func (d *detector) setRules(rules *ruleSet, now time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rules.Store(rules)
	for _, rec := range d.candidates.Keys() {
		if r := rules.match(rec.name); r.Ignore || rec.long {
			d.dismiss(rec)
		} else {
			rec.rule.Store(r)
		}
	}
	for k := range d.hot {
		if r := rules.match(k.name); r.Ignore || k.long {
			d.demote(k, now)
		} else {
			d.owner.ruleChanged(k, k.rule.Swap(r))
		}
	}
}

// admitNow holds the contest for a pinned record without waiting for a review.
// If the record loses, it is dismissed.
func (d *detector) admitNow(rec *record, now time.Duration) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if rec.hot.Load() == nil {
		d.contenders = append(d.contenders, rec)
		d.contest(now)
		d.dismiss(rec)
	}
	return rec.hot.Load() != nil
}
