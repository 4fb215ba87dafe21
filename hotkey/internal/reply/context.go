package reply

import (
	"context"
	"reflect"
	"sync"

	"github.com/redis/go-redis/v9"
)

// contextFields holds a field[context.Context] for each type of command.
var contextFields sync.Map

// QueuedContext returns the context that cmd was made with, or nil if that cannot
// be told. A pipeline's hook is given only the context of Exec.
func QueuedContext(cmd redis.Cmder) context.Context {
	cmdType := reflect.TypeOf(cmd)
	ops := &kinds[KindOf(cmd)]
	ctx := ops.context
	if ops.cmdType != cmdType {
		known, found := contextFields.Load(cmdType)
		if !found {
			known, _ = contextFields.LoadOrStore(cmdType, contextField(cmdType))
		}
		ctx = known.(field[context.Context])
	}
	if !ctx.found {
		return nil
	}
	return *ctx.of(cmd)
}

// contextField finds nothing in others' types, where the name may mean anything.
func contextField(cmdType reflect.Type) (none field[context.Context]) {
	if cmdType.Kind() != reflect.Pointer || cmdType.Elem().PkgPath() != reflect.TypeFor[redis.Cmd]().PkgPath() {
		return none
	}
	return fieldIn[context.Context](cmdType, "ctx")
}
