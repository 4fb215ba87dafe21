package command

import (
	"encoding"
	"hash/maphash"
	"net"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unsafe"
)

// Plain returns an argument that is a string or a byte slice. The result shares
// the slice's memory: clone it to keep it beyond the command.
func Plain(arg any) (text string, ok bool) {
	switch v := arg.(type) {
	case string:
		return v, true
	case []byte:
		return unsafe.String(unsafe.SliceData(v), len(v)), true
	}
	return "", false
}

// Text returns an argument as go-redis sends it, or "" if it would refuse to.
// Like Plain's, the result may share the argument's memory.
func Text(arg any) string {
	if text, ok := arg.(string); ok {
		return text
	}
	return otherText(arg)
}

func otherText(arg any) string {
	if text, ok := Plain(arg); ok {
		return text
	}
	wire, _ := Append(nil, arg)
	return string(wire)
}

// Append appends an argument as go-redis sends it. It reports false if go-redis
// would refuse the argument.
func Append(b []byte, arg any) ([]byte, bool) {
	switch v := arg.(type) {
	case nil:
		return b, true
	case string:
		return append(b, v...), true
	case []byte:
		return append(b, v...), true
	case int, int8, int16, int32, int64, time.Duration:
		return strconv.AppendInt(b, reflect.ValueOf(v).Int(), 10), true
	case uint, uint8, uint16, uint32, uint64, uintptr:
		return strconv.AppendUint(b, reflect.ValueOf(v).Uint(), 10), true
	case float32, float64:
		return strconv.AppendFloat(b, reflect.ValueOf(v).Float(), 'f', -1, 64), true
	case bool:
		if v {
			return append(b, '1'), true
		}
		return append(b, '0'), true
	case time.Time:
		return v.AppendFormat(b, time.RFC3339Nano), true
	case *string, *int, *int8, *int16, *int32, *int64, *uint, *uint8, *uint16, *uint32, *uint64, *uintptr,
		*float32, *float64, *bool, *time.Time, *time.Duration:
		wire, ok := Append(nil, pointee(v)) // passing b on would move every caller's buffer to the heap
		return append(b, wire...), ok
	case encoding.BinaryMarshaler:
		wire, err := v.MarshalBinary()
		return append(b, wire...), err == nil
	case net.IP:
		return append(b, v...), true
	}
	return b, false
}

// pointee takes a nil pointer for the zero value, as go-redis does.
func pointee(pointer any) any {
	p := reflect.ValueOf(pointer)
	if p.IsNil() {
		return reflect.Zero(p.Type().Elem()).Interface()
	}
	return p.Elem().Interface()
}

// Size returns about how many bytes the arguments take on the wire. It calls no
// marshaler, so those count as small.
func Size(args []any) (bytes int) {
	for _, arg := range args {
		if text, ok := Plain(arg); ok {
			bytes += len(text)
		} else {
			bytes += 8
		}
	}
	return bytes
}

// Simple returns the Size of arguments, and whether they are all text, numbers
// and their like, which go-redis cannot fail to send.
func Simple(args []any) (bytes int, simple bool) {
	simple = true
	for _, arg := range args {
		switch v := arg.(type) {
		case string:
			bytes += len(v)
		case []byte:
			bytes += len(v)
		case nil, int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64, float32, float64, bool, time.Duration, time.Time:
			bytes += 8
		default:
			simple = false
		}
	}
	return bytes, simple
}

var seed = maphash.MakeSeed()

// Hash is equal for Simple arguments that SameArguments finds equal.
func Hash(args []any) (hash uint64) {
	for _, arg := range args {
		if text, ok := Plain(arg); ok {
			hash = hash*31 + maphash.String(seed, text)
		} else {
			hash = hash*31 + maphash.Comparable(seed, arg)
		}
	}
	return hash
}

// SameArguments reports whether two lists of Simple arguments are equal. It may
// miss that different types are sent alike.
func SameArguments(a, b []any) bool {
	return slices.EqualFunc(a, b, func(x, y any) bool {
		xText, xPlain := Plain(x)
		yText, yPlain := Plain(y)
		if xPlain || yPlain {
			return xPlain == yPlain && xText == yText
		}
		switch x.(type) {
		case float32, float64: // 0 and -0 are equal, but are not sent alike
			return x == y && Text(x) == Text(y)
		}
		return x == y
	})
}

// Frozen returns the arguments as strings that share no changeable memory with
// them. It reports false if go-redis would refuse one.
func Frozen(args []any) ([]any, bool) {
	frozen := slices.Clone(args)
	for i, arg := range args {
		if _, ok := arg.(string); !ok {
			wire, ok := Append(nil, arg)
			if !ok {
				return nil, false
			}
			frozen[i] = string(wire)
		}
	}
	return frozen, true
}
