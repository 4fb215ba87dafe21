package hotkey

import (
	"math/bits"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/window"
)

const (
	maxReviewInterval = 100 * time.Millisecond
	sweepInterval     = time.Second
)

// maintain does all that is kept off the path of commands and needs no network.
func (h *Hook) maintain() {
	sweepAt := clock.Now() + sweepInterval
	clock.Every(h.ctx, min(h.cfg.Window/window.Buckets, maxReviewInterval), func() {
		keys, now := h.tally()
		h.detector.review(now)
		h.releaseRetired()
		if now < sweepAt {
			return
		}
		sweepAt = max(sweepAt+sweepInterval, now)
		for _, k := range keys {
			read := k.read(now)
			h.sweepVariants(k, now, 1+bits.Len(uint(float64(read.reads)/read.seconds/defaultThreshold)))
		}
		h.extendHistories(keys, now)
		h.scheduleProbe(len(keys) > 0)
	})
}

// tally moves the local answers since the last call into their keys' windows.
// It returns the hot keys and the time.
func (h *Hook) tally() ([]*hotKey, time.Duration) {
	keys := h.detector.hotKeys()
	h.tallyMu.Lock()
	defer h.tallyMu.Unlock()
	now := clock.Now()
	// Dating them in the middle keeps rates right on average. After a stall,
	// they must still land inside the window.
	at := now - min((now-h.talliedAt)/2, h.cfg.Window/2)
	for _, k := range keys {
		h.tallyKey(k, at)
	}
	h.talliedAt = now
	return keys, now
}

func (h *Hook) tallyKey(k *hotKey, at time.Duration) {
	totalHits, totalBytes := k.hits.Total()
	hits, bytes := totalHits-k.talliedHits, float32(totalBytes-k.talliedBytes)
	if hits == 0 {
		return
	}
	k.talliedHits, k.talliedBytes = totalHits, totalBytes
	k.add(at, traffic{reads: uint32(hits), absorbed: uint32(hits), bytes: bytes, absorbedBytes: bytes})
	h.stats.requests[fromLocal].Add(int(hits), 0)
	if h.fleet != nil {
		h.fleet.AddMany(k.name, hits)
	}
}

// releaseRetired frees the entries of keys that have cooled.
func (h *Hook) releaseRetired() {
	h.retiredMu.Lock()
	retired := h.retired
	h.retired = nil
	h.retiredMu.Unlock()
	for _, k := range retired {
		h.dropVariants(k.allVariants())
		h.tallyMu.Lock()
		h.tallyKey(k, h.talliedAt)
		h.rememberCooled(k)
		h.tallyMu.Unlock()
	}
}
