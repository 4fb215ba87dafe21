package hotkey

import (
	"encoding/binary"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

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
		if key, _ := command.Plain(r.args[r.keys.At(i)]); key == "" || len(key) > maxKeyBytes {
			return nil
		}
	}
	b = appendSignatureHead(b, kind, r.spec, n)
	for i := 1; i < len(r.args); i++ {
		if n == 1 && i == r.keys.At(0) {
			continue
		}
		if text, _ := command.Plain(r.args[i]); len(text) > maxKeyBytes {
			return nil
		}
		start := len(b) + 2
		var ok bool
		if b, ok = command.Append(append(b, 0, 0), r.args[i]); !ok || len(b)-start > maxKeyBytes || len(b) > maxSignatureBytes {
			return nil
		}
		binary.BigEndian.PutUint16(b[start-2:], uint16(len(b)-start))
	}
	return b
}

// frozenArgs returns the arguments as strings that share nothing with the caller.
func (r *request) frozenArgs() []any {
	args := make([]any, len(r.args))
	args[0] = r.spec.Name
	for i := 1; i < len(args); i++ {
		wire, _ := command.Append(nil, r.args[i])
		args[i] = string(wire)
	}
	return args
}
