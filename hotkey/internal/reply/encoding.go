package reply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
	"github.com/redis/go-redis/v9"
)

// CBOR keeps what JSON would lose: arbitrary bytes, infinities, and the
// difference between integers and floats. The options are constant and valid.
var (
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString}.EncMode()
	decoder, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, DefaultByteStringType: reflect.TypeFor[string](),
		IntDec: cbor.IntDecConvertSignedOrFail, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
		MaxNestedLevels: 256, // a JSON document may have 128
	}.DecMode()
)

var errNotPlain = errors.New("the value cannot be copied")

// Encode returns the value as CBOR, and nothing for redis.Nil.
func (r *Reply) Encode() ([]byte, error) {
	if r.missing {
		return nil, nil
	}
	return encoder.Marshal(r.value)
}

// Decode is the inverse of Encode.
func (t *Template) Decode(data []byte) (Reply, error) {
	cmd := t.Cmd(context.Background())
	var outcome error = redis.Nil
	if len(data) > 0 {
		outcome = kinds[t.kind].decode(data, cmd)
	}
	r, ok := Take(cmd, outcome)
	if !ok {
		return r, fmt.Errorf("decoding a reply: %w", cmp.Or(outcome, errNotPlain))
	}
	return r, nil
}
