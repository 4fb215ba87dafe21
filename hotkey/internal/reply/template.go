package reply

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// Template makes commands that are interchangeable with the one it was taken
// from. It never changes, so it is safe for concurrent use.
type Template struct {
	args []any
	kind Kind
}

// NewTemplate returns the template of cmd, whose kind must not be None. It keeps
// nothing of cmd. It keeps args, which are cmd's arguments as strings that nobody
// changes.
func NewTemplate(cmd redis.Cmder, args []any) Template {
	return Template{args: args, kind: KindOf(cmd)}
}

// GetTemplate returns the template of go-redis's Get.
func GetTemplate(key string) Template {
	return Template{args: []any{"get", key}, kind: String}
}

// Cmd returns a new command that nobody else holds.
func (t *Template) Cmd(ctx context.Context) redis.Cmder {
	return kinds[t.kind].newCmd(ctx, slices.Clone(t.args)...)
}
