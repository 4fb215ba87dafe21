package reply

import (
	"context"
	"reflect"
	"sync"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// QueuedContext returns the context that cmd was made with, or nil if that cannot
// be told. A pipeline's hook is given only the context of Exec.
func QueuedContext(cmd redis.Cmder) context.Context {
	if kind := KindOf(cmd); kind != None {
		return kinds[kind].context(cmd)
	}
	cmdType := reflect.TypeOf(cmd)
	reader, found := contextReaders.Load(cmdType)
	if !found {
		reader, _ = contextReaders.LoadOrStore(cmdType, newContextReader(cmdType))
	}
	return reader.(contextReader)(cmd)
}

type contextReader func(redis.Cmder) context.Context

// contextReaders holds a contextReader for each type that has no Kind.
var contextReaders sync.Map

// newContextReader reads a private field of go-redis, found by its name and type.
// Without that field it reads nothing.
func newContextReader(cmdType reflect.Type) contextReader {
	unknown := func(redis.Cmder) context.Context { return nil }
	if cmdType.Kind() != reflect.Pointer || cmdType.Elem().PkgPath() != reflect.TypeFor[redis.Cmd]().PkgPath() {
		return unknown
	}
	cmdType = cmdType.Elem()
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
