package hotkey

import (
	"github.com/heatsink/heatsink/hotkey/internal/command"
)

// count counts a request before it is sent, so that keys turn hot also on a
// server that has stopped answering.
func (h *Hook) count(r *request, now *moment) {
	switch r.counted() {
	case 0:
	case 1:
		key, rec, hash := h.lookUp(r, 0)
		r.firstRecord = h.countKey(key, rec, hash, oneOf(r.spec), now)
		r.note(r.firstRecord)
	default:
		h.countKeys(r, now)
	}
}

func (h *Hook) countKeys(r *request, now *moment) {
	var cold coldBatch
	for i := range r.keys.Len() {
		if key, rec, hash := h.lookUp(r, i); rec == nil {
			h.countLater(&cold, key, hash, r.spec)
		} else {
			r.note(h.countKey(key, rec, hash, oneOf(r.spec), now))
		}
	}
	h.countBatch(&cold)
}

// note takes in one key's record, or nil.
func (r *request) note(rec *record) {
	r.known = r.known || rec != nil
	if r.hot == nil {
		r.hot = rec.ifHot()
	}
}

func oneOf(spec *command.Spec) traffic {
	if spec.Is(command.Write) {
		return traffic{writes: 1}
	}
	return traffic{reads: 1}
}

// countKey returns the key's record, which it may have got only now.
func (h *Hook) countKey(key string, rec *record, hash uint64, one traffic, now *moment) *record {
	if h.fleet != nil && h.fleet.Sample() {
		h.reportToFleet(key)
	}
	if rec == nil {
		rec = h.detector.notice(key, hash, now)
	}
	if rec != nil {
		h.detector.count(rec, now.get(), one)
	}
	return rec
}

// settle counts where a request's answer came from, and the bytes that it moved.
func (h *Hook) settle(r *request, from source) {
	if n := r.counted(); n > 0 {
		h.stats.requests[from].Add(n, 0)
		h.weigh(r, from, new(moment))
	}
}

// counted returns for how many keys the request counts.
func (r *request) counted() int {
	if r.spec.Is(command.Unknown) {
		return 0
	}
	return r.keys.Len()
}
