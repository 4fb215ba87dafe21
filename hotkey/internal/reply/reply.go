// Package reply keeps the outcome of a go-redis command, and gives private
// copies of it to other commands.
package reply

import (
	"errors"

	"github.com/redis/go-redis/v9"
)

// Reply is a value or redis.Nil. It never changes, so it is safe for concurrent use.
type Reply struct {
	Size    Size
	text    string // value, if it is a string: a hit then follows one pointer less
	value   any
	kind    Kind
	missing bool
}

// Take returns the outcome of cmd, and shares memory with it: nobody may change
// cmd's value while the Reply is in use. It reports false for any error but
// redis.Nil, and for a value that cannot be copied. An error need not hold for
// identical commands: GetToBuffer fails if its own buffer is too small.
func Take(cmd redis.Cmder, err error) (Reply, bool) {
	kind, missing := KindOf(cmd), errors.Is(err, redis.Nil)
	if kind == None || err != nil && !missing {
		return Reply{}, false
	}
	ops := &kinds[kind]
	value := ops.value(cmd)
	if ops.takes != nil && !ops.takes(cmd, value) {
		return Reply{}, false
	}
	r := Reply{Size: Measure(cmd), value: value, kind: kind, missing: missing}
	r.text, _ = value.(string)
	return r, true
}

// Answer gives cmd, which must be of the same kind, its own copy of the value.
// It returns what the hook has to return: nil, redis.Nil, or the error of a
// GetToBuffer whose buffer is too small.
func (r *Reply) Answer(cmd redis.Cmder) error {
	if err := kinds[r.kind].setCopy(cmd, r.value); err != nil {
		return err
	}
	return r.Err()
}

// Err returns nil or redis.Nil.
func (r *Reply) Err() error {
	if r.missing {
		return redis.Nil
	}
	return nil
}

// Text returns the value of a String reply, without a copy.
func (r *Reply) Text() string { return r.text }

// Element returns a String reply as it stands in the reply to MGET.
func (r *Reply) Element() any {
	if r.missing {
		return nil
	}
	return r.value
}

// Elements returns the reply of cmd, if it is a list like that of MGET.
func Elements(cmd redis.Cmder) []any {
	switch cmd := cmd.(type) {
	case *redis.SliceCmd:
		return cmd.Val()
	case *redis.Cmd:
		elements, _ := cmd.Val().([]any)
		return elements
	}
	return nil
}

// HoldsElements reports whether SetElements works on cmd.
func HoldsElements(cmd redis.Cmder) bool {
	kind := KindOf(cmd)
	return kind == slice || kind == generic
}

// SetElements makes elements the reply of cmd.
func SetElements(cmd redis.Cmder, elements []any) {
	switch cmd := cmd.(type) {
	case *redis.SliceCmd:
		cmd.SetVal(elements)
	case *redis.Cmd:
		cmd.SetVal(elements)
	}
}

// Copy gives to its own copy of the outcome of from, which has the same kind.
func Copy(from, to redis.Cmder) {
	err := from.Err()
	if ops := &kinds[KindOf(from)]; err == nil {
		err = ops.setCopy(to, ops.value(from))
	}
	to.SetErr(err)
}
