package hotkey

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/internal/clock"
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

// parse makes a zero request that of cmd.
func (r *request) parse(cmd redis.Cmder) *request {
	r.cmd, r.args = cmd, cmd.Args()
	r.spec = command.Lookup(r.args)
	r.keys = r.spec.Keys(r.args)
	return r
}

// parse is small enough to inline, which keeps the request off the heap.
func parse(cmd redis.Cmder) *request { return new(request).parse(cmd) }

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
