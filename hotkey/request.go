package hotkey

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/command"
	"github.com/heatsink/heatsink/internal/reply"
)

// A reply is oversized from either of these on, which are bigkeyscan's defaults too.
const (
	oversizedBytes    = 1 << 20
	oversizedElements = 5000
)

// request is a command on its way through the hook. It lives on the stack.
type request struct {
	cmd  redis.Cmder
	args []any
	spec *command.Spec
	keys command.Keys

	// Set by lookUp.
	firstKey    string
	firstRecord *record
	firstHash   uint64
	lookedUp    bool

	// Set by count.
	known bool    // some key has a record
	hot   *hotKey // the first hot key
}

func parse(cmd redis.Cmder) request {
	args := cmd.Args()
	spec := command.Lookup(args)
	return request{cmd: cmd, args: args, spec: spec, keys: spec.Keys(args)}
}

func (r *request) key(i int) string { return command.Text(r.args[r.keys.At(i)]) }

// lookUp returns the ith key, and remembers the first.
func (h *Hook) lookUp(r *request, i int) (key string, rec *record, hash uint64) {
	if i == 0 && r.lookedUp {
		return r.firstKey, r.firstRecord, r.firstHash
	}
	key = r.key(i)
	rec, hash = h.detector.find(key)
	if i == 0 {
		r.firstKey, r.firstRecord, r.firstHash, r.lookedUp = key, rec, hash, true
	}
	return key, rec, hash
}

// moment is the time, read when it is first needed: a cold command never does.
type moment time.Duration

func (m *moment) get() time.Duration {
	if *m == 0 {
		*m = moment(clock.Now())
	}
	return time.Duration(*m)
}

// count counts a request before it is sent, so that keys turn hot also on a
// server that has stopped answering.
func (h *Hook) count(r *request, now *moment) {
	one := traffic{reads: 1}
	if r.spec.Is(command.Write) {
		one = traffic{writes: 1}
	}
	for i := range r.counted() {
		key, rec, hash := h.lookUp(r, i)
		if rec = h.countKey(key, rec, hash, one, now); rec == nil {
			continue
		}
		if i == 0 {
			r.firstRecord = rec
		}
		r.known = true
		if r.hot == nil {
			r.hot = rec.hot.Load()
		}
	}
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

// invalidateFor voids what a command may have changed, whatever its outcome. It
// looks the keys up after the command, because one may have turned hot and been
// filled while the write was on its way. An EXEC that did not come with its
// MULTI runs writes that were seen too early.
func (h *Hook) invalidateFor(r *request, afterMulti bool) {
	loneExec := r.spec == command.Exec && !afterMulti
	switch {
	case !r.spec.Is(command.Write|command.Flush) && !loneExec, !h.everStale.Load():
	case !r.spec.Is(command.Write):
		h.invalidateAll(causeFlush)
	default:
		for i := range r.keys.Len() {
			if rec, _ := h.detector.find(r.key(i)); rec.ifHot() != nil {
				rec.ifHot().invalidate(causeOwnWrite)
			}
		}
	}
}
