package serve

import (
	"encoding/binary"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/cache"
	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/command"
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
	known bool // some key has a record
	hot   *Key // the first hot key

	// Set by decide.
	missed  *cache.Read // which had no answer for it
	filling bool        // and is being filled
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

// counted returns for how many keys the request counts.
func (r *request) counted() int {
	if r.spec.Is(command.Unknown) {
		return 0
	}
	return r.keys.Len()
}

// note takes in one key's record, or nil.
func (r *request) note(rec *record) {
	r.known = r.known || rec != nil
	if r.hot == nil {
		r.hot = rec.IfHot()
	}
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

const maxSignatureBytes = 16 << 10

// signatureBuffer holds most signatures, on the stack.
type signatureBuffer [128]byte

var getSignature = appendSignatureHead(nil, reply.String, command.Get, 1)

func appendSignatureHead(b []byte, kind reply.Kind, spec *command.Spec, keys int) []byte {
	return append(append(append(b, byte(kind)), spec.Name...), byte(min(keys, 2)))
}

// signature identifies a read among those of its first hot key. It is nil for
// one that must not be served.
//
// Keys must be strings or bytes, and not empty, because go-redis routes other
// keys by something else than what it sends.
func (r *request) signature(b []byte) []byte {
	kind, n := reply.KindOf(r.cmd), r.keys.Len()
	if kind == reply.None {
		return nil
	}
	for i := range n {
		if key, _ := command.Plain(r.args[r.keys.At(i)]); key == "" || len(key) > detect.MaxKeyBytes {
			return nil
		}
	}
	b = appendSignatureHead(b, kind, r.spec, n)
	for i := 1; i < len(r.args); i++ {
		if n == 1 && i == r.keys.At(0) {
			continue
		}
		if text, _ := command.Plain(r.args[i]); len(text) > detect.MaxKeyBytes {
			return nil
		}
		start := len(b) + 2
		var ok bool
		if b, ok = command.Append(append(b, 0, 0), r.args[i]); !ok || len(b)-start > detect.MaxKeyBytes || len(b) > maxSignatureBytes {
			return nil
		}
		binary.BigEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	}
	return b
}

// template returns one that shares nothing with the caller.
func (r *request) template() reply.Template {
	args, _ := command.Frozen(r.args) // it has a signature
	args[0] = r.spec.Name
	return reply.NewTemplate(r.cmd, args)
}
