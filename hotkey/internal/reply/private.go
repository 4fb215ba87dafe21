package reply

import (
	"context"
	"reflect"
	"time"
	"unsafe"

	"github.com/redis/go-redis/v9"
)

// field is a private field of a command, found by its name and type.
type field[V any] struct {
	offset uintptr
	found  bool
}

func fieldIn[V any](cmdType reflect.Type, name string) (f field[V]) {
	if cmdType.Kind() != reflect.Pointer || cmdType.Elem().Kind() != reflect.Struct {
		return f
	}
	cmdType = cmdType.Elem()
	named, found := cmdType.FieldByName(name)
	if !found || named.Type != reflect.TypeFor[V]() {
		return f
	}
	for _, i := range named.Index {
		if cmdType.Kind() != reflect.Struct {
			return field[V]{}
		}
		f.offset, cmdType = f.offset+cmdType.Field(i).Offset, cmdType.Field(i).Type
	}
	f.found = true
	return f
}

// of needs a field that was found, in the type of cmd.
func (f field[V]) of(cmd redis.Cmder) *V {
	return (*V)(unsafe.Add(reflect.ValueOf(cmd).UnsafePointer(), f.offset))
}

// go-redis has no accessors for these. With a version that lacks one, the types
// that need it have no Kind, and their commands go to Redis.
var (
	bufferField    = fieldIn[[]byte](reflect.TypeFor[*redis.ZeroCopyStringCmd](), "buf")
	precisionField = fieldIn[time.Duration](reflect.TypeFor[*redis.DurationCmd](), "precision")
	radiusField    = fieldIn[redis.GeoRadiusQuery](reflect.TypeFor[*redis.GeoLocationCmd](), "q")
	searchField    = fieldIn[redis.GeoSearchLocationQuery](reflect.TypeFor[*redis.GeoSearchLocationCmd](), "opt")
	lcsField       = fieldIn[uint8](reflect.TypeFor[*redis.LCSCmd](), "readType")
	jsonField      = fieldIn[string](reflect.TypeFor[*redis.JSONCmd](), "val")
)

// byFields makes commands of a type whose constructor is private, or makes up its
// own arguments. blank returns one that parses as it should. The result is nil if
// that cannot be done.
func byFields[C redis.Cmder](blank func() C) func(context.Context, ...any) C {
	ctxField := fieldIn[context.Context](reflect.TypeFor[C](), "ctx")
	argsField := fieldIn[[]any](reflect.TypeFor[C](), "args")
	if !ctxField.found || !argsField.found {
		return nil
	}
	return func(ctx context.Context, args ...any) C {
		cmd := blank()
		*ctxField.of(cmd), *argsField.of(cmd) = ctx, args
		return cmd
	}
}

// byType is byFields for a type that has no settings. A cluster client goes by its tag.
func byType[C redis.Cmder](tag redis.CmdType) func(context.Context, ...any) C {
	tagField := fieldIn[redis.CmdType](reflect.TypeFor[C](), "cmdType")
	if !tagField.found {
		return nil
	}
	return byFields(func() C {
		cmd := reflect.New(reflect.TypeFor[C]().Elem()).Interface().(C)
		*tagField.of(cmd) = tag
		return cmd
	})
}
