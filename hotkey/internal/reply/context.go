package reply

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// QueuedContext returns the context that cmd was made with, or nil if that cannot
// be told. A pipeline's hook is given only the context of Exec.
func QueuedContext(cmd redis.Cmder) context.Context {
	kind := KindOf(cmd)
	if kind == None {
		return nil
	}
	return kinds[kind].context(cmd)
}

// contextReader reads a private field of go-redis, found by its name and type.
// Without that field it reads nothing.
func contextReader(cmdType reflect.Type) func(redis.Cmder) context.Context {
	unknown := func(redis.Cmder) context.Context { return nil }
	field, found := cmdType.FieldByName("ctx")
	if !found || field.Type != reflect.TypeFor[context.Context]() {
		return unknown
	}
	var offset uintptr
	for _, i := range field.Index {
		if cmdType.Kind() != reflect.Struct {
			return unknown
		}
		offset, cmdType = offset+cmdType.Field(i).Offset, cmdType.Field(i).Type
	}
	return func(cmd redis.Cmder) context.Context {
		return *(*context.Context)(unsafe.Add(reflect.ValueOf(cmd).UnsafePointer(), offset))
	}
}
