package batch

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/bulk"
)

var (
	errPanicked      = errors.New("hotkey: another hook panicked")
	errPanickedLater = errors.New("hotkey: a panic cut off the reply")
	errOutOfStep     = errors.New("hotkey: an earlier command in the batch has a type that does not suit its reply")
)

// pipeline makes one attempt, and leaves the outcomes in the commands, of which
// the first few are writes. It reports whether the server has answered those, or
// the first command if there are none.
func (n *Node) pipeline(ctx context.Context, cmds []redis.Cmder, writes int) (answered bool) {
	at := max(writes-1, 0)
	w := &witness{Cmder: cmds[at]}
	cmds[at] = w
	err := n.guarded(ctx, cmds, w)
	cmds[at] = w.Cmder

	// go-redis gives a failure also to the commands that were answered before it.
	if err != nil && !isReply(err) && w.answered {
		for _, cmd := range cmds[:writes] {
			if failed(cmd) {
				cmd.SetErr(nil)
			}
		}
	}
	if i := slices.IndexFunc(cmds, brokeOff); i >= 0 {
		setErrors(cmds[i+1:], errOutOfStep)
	}
	return w.answered
}

// guarded puts the error of the Node's Pipeline, or of its panic, into the commands.
func (n *Node) guarded(ctx context.Context, cmds []redis.Cmder, w *witness) (err error) {
	defer func() {
		if recover() != nil {
			if err = errPanicked; w.written {
				err = errPanickedLater
			}
			setErrors(cmds, err)
			w.answered = false
			n.Panicked()
		}
	}()
	err = n.Pipeline(ctx, cmds)
	bulk.SpreadError(cmds, err)
	return err
}

// witness is a command that notes how far its pipeline has come. It also keeps
// go-redis from repeating all commands for an error of the first.
type witness struct {
	redis.Cmder
	written, answered bool
}

func (*witness) NoRetry() bool { return true }

func (w *witness) Args() []any {
	w.written = true
	return w.Cmder.Args()
}

func (w *witness) SetErr(err error) {
	w.answered = w.answered || w.written && (err == nil || isReply(err))
	w.Cmder.SetErr(err)
}

// brokeOff reports whether cmd has stopped reading at a nil or an error inside its
// reply, as the types that expect pairs do. go-redis goes on with the pipeline,
// and gives the rest of that reply to the next command.
func brokeOff(cmd redis.Cmder) bool {
	if !isReply(cmd.Err()) {
		return false
	}
	switch cmd := cmd.(type) {
	case *redis.MapStringStringCmd:
		return cmd.Val() != nil
	case *redis.MapStringIntCmd:
		return cmd.Val() != nil
	case *redis.StringStructMapCmd:
		return cmd.Val() != nil
	case *redis.KeyValueSliceCmd:
		return cmd.Val() != nil
	case *redis.ZSliceCmd:
		return cmd.Val() != nil
	}
	return false
}

// failed reports whether cmd has an error that is not the server's answer.
func failed(cmd redis.Cmder) bool {
	err := cmd.Err()
	return err != nil && !isReply(err)
}

func setErrors(cmds []redis.Cmder, err error) {
	for _, cmd := range cmds {
		cmd.SetErr(err)
	}
}

// pipelineError returns a failure of the connection, or else the first command's error.
func pipelineError(cmds []redis.Cmder) error {
	return cmds[max(slices.IndexFunc(cmds, failed), 0)].Err()
}
