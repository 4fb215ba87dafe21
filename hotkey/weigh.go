package hotkey

import (
	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

// A reply is oversized from either of these on, which are bigkeyscan's defaults too.
const (
	oversizedBytes    = 1 << 20
	oversizedElements = 5000
)

func oversized(size reply.Size) bool {
	return size.Bytes >= oversizedBytes || size.Elements >= oversizedElements
}

// notable reports whether weigh has anything to do for a read of cold keys.
func (h *Hook) notable(size reply.Size) bool {
	return oversized(size) || h.detector.weighty(size.Bytes)
}

func (h *Hook) weigh(r *request, from source, now *moment) {
	size := reply.Measure(r.cmd)
	if oversized(size) {
		h.stats.oversized.Add(1)
	}
	if r.spec.Is(command.Write) && from != refused {
		size.Bytes += command.Size(r.args[1:])
	}
	if !r.known && !h.detector.weighty(size.Bytes) {
		return
	}
	for i := range r.keys.Len() {
		bytes := r.bytesOf(i, size.Bytes)
		if !r.known && !h.detector.weighty(bytes) {
			continue
		}
		key, rec, hash := h.lookUp(r, i)
		if rec == nil && h.detector.weighty(bytes) {
			rec = h.detector.noticeBytes(key, hash, bytes, now)
		}
		if rec != nil {
			h.detector.count(rec, now.get(), outcome(from, bytes))
		}
	}
}

func outcome(from source, bytes int) traffic {
	if from == fromRedis {
		return traffic{bytes: float32(bytes)}
	}
	return traffic{bytes: float32(bytes), absorbed: 1, absorbedBytes: float32(bytes)}
}

// bytesOf returns the ith key's part of what the request moved.
func (r *request) bytesOf(i, total int) int {
	switch {
	case r.spec == command.MGet:
		if elements := reply.Elements(r.cmd); i < len(elements) {
			value, _ := elements[i].(string)
			return len(value)
		}
	case r.keys.HasValues():
		at := r.keys.At(i)
		return command.Size(r.args[at:min(r.keys.At(i+1), len(r.args))])
	}
	return total / r.keys.Len()
}
