package batch

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// RunOnce is Run without the client's retries. A command that the client has
// given up on can still reach the server, at any time after its retry has.
// Redirections are followed, as they say that the command did not run.
func RunOnce(ctx context.Context, rdb redis.UniversalClient, script *redis.Script, keys []string, args func(i int) []any) []*redis.Cmd {
	return run(ctx, rdb, script, keys, args, func(to redis.Cmdable) redis.Scripter { return once{to} })
}

// once sends scripts through a client or a pipeline, as unretried commands.
type once struct{ redis.Cmdable }

type unretried struct{ *redis.Cmd }

func (unretried) NoRetry() bool { return true }

func (o once) Eval(ctx context.Context, source string, keys []string, args ...any) *redis.Cmd {
	return o.send(ctx, "eval", source, keys[0], args)
}

func (o once) EvalSha(ctx context.Context, hash string, keys []string, args ...any) *redis.Cmd {
	return o.send(ctx, "evalsha", hash, keys[0], args)
}

func (o once) send(ctx context.Context, name, script, key string, args []any) *redis.Cmd {
	type processor interface {
		Process(ctx context.Context, cmd redis.Cmder) error
	}
	cmd := redis.NewCmd(ctx, append([]any{name, script, 1, key}, args...)...)
	cmd.SetFirstKeyPos(3)
	_ = o.Cmdable.(processor).Process(ctx, unretried{cmd}) // cmd holds the error
	return cmd
}
