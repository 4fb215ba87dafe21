package detect

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A contender must beat a hot key by this factor, or near-equals would keep
// trading places.
const displacementMargin = 1.2

// Keys returns the hot keys, in no order.
func (d *Detector[S]) Keys() []*Hot[S] {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.AppendSeq(make([]*Hot[S], 0, len(d.hot)), maps.Keys(d.hot))
}

// Tally is Keys, with all their traffic moved into the windows.
func (d *Detector[S]) Tally(now time.Duration) []*Hot[S] {
	// Dating them in the middle keeps rates right on average. After a stall,
	// they must still land inside the window.
	since := now - time.Duration(d.talliedAt.Swap(int64(now)))
	keys, at := d.Keys(), now-min(since, d.cfg.Window)/2
	for _, k := range keys {
		d.owner.Tallied(k, k.tally(at))
	}
	return keys
}

func (d *Detector[S]) promote(rec *Record[S], now time.Duration) {
	switch {
	case !d.candidates.Contains(rec): // hot or dismissed meanwhile
	case len(d.hot) < d.cfg.MaxKeys:
		d.candidates.Remove(rec)
		k := &Hot[S]{Record: rec, Since: now, warmAt: now}
		d.hot[k] = struct{}{}
		d.owner.Heated(k, now)
		rec.hot.Store(k)
	case len(d.contenders) < d.capacity && !rec.contending.Swap(true):
		d.contenders = append(d.contenders, rec)
	}
}

func (d *Detector[S]) cool(k *Hot[S], now time.Duration) {
	if _, ok := d.hot[k]; ok {
		delete(d.hot, k)
		d.owner.Tallied(k, k.tally(now))
		d.owner.Cooled(k, now)
		d.index.Remove(k.hash, k.Record) // last, or a write could miss a key that is still served
	}
}

// Review cools the keys that have been below half their threshold for a whole
// window, and forgets old traffic. One goroutine calls it, several times a
// window. It holds the lock only briefly, since nominations wait for it. It
// returns what Tally does.
func (d *Detector[S]) Review(now time.Duration) []*Hot[S] {
	keys := d.Tally(now)
	var cold []*Hot[S]
	for _, k := range keys {
		if read := k.Read(now); d.load(k.Record, read.Traffic) >= 0.5 {
			k.warmAt = now
		} else if now-k.warmAt >= d.cfg.Window && !read.held() {
			cold = append(cold, k)
		}
	}
	d.mu.Lock()
	for _, k := range cold {
		if !k.Read(now).held() {
			d.cool(k, now)
		}
	}
	d.contest(now)
	d.mu.Unlock()

	if now-d.halvedAt >= d.cfg.Window {
		d.halvedAt = now
		d.sketch.Halve()
		d.dismissIdle(now)
	}
	return keys
}

func (d *Detector[S]) allCandidates() []*Record[S] {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.candidates.Keys()
}

func (d *Detector[S]) dismissIdle(now time.Duration) {
	idle := slices.DeleteFunc(d.allCandidates(), func(rec *Record[S]) bool {
		read := rec.Read(now)
		return read.Traffic != Traffic{} || read.held()
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, rec := range idle {
		d.dismiss(rec)
	}
}

type ranked[S any] struct {
	*Record[S]
	rank float64
}

func weakestFirst[S any](records []*Record[S], now time.Duration) []ranked[S] {
	all := make([]ranked[S], len(records))
	for i, rec := range records {
		all[i] = ranked[S]{rec, rec.Read(now).rank()}
	}
	slices.SortFunc(all, func(a, b ranked[S]) int { return cmp.Compare(a.rank, b.rank) })
	return all
}

func (d *Detector[S]) hotRecords() []*Record[S] {
	records := make([]*Record[S], 0, len(d.hot))
	for k := range d.hot {
		records = append(records, k.Record)
	}
	return records
}

// contest lets the strongest contenders displace the weakest hot keys.
func (d *Detector[S]) contest(now time.Duration) {
	if len(d.contenders) == 0 {
		return
	}
	weakest, contenders := weakestFirst(d.hotRecords(), now), weakestFirst(d.contenders, now)
	d.contenders = nil
	for _, c := range slices.Backward(contenders) {
		c.contending.Store(false)
		if !d.candidates.Contains(c.Record) {
			continue
		}
		if len(d.hot) == d.cfg.MaxKeys {
			if len(weakest) == 0 || c.rank <= displacementMargin*weakest[0].rank {
				continue
			}
			d.cool(weakest[0].IfHot(), now)
			weakest = weakest[1:]
		}
		d.promote(c.Record, now)
	}
}
