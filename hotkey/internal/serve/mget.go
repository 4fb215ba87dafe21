package serve

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/reply"
)

// partialMGet is an MGET of which memory has answered some keys.
type partialMGet struct {
	cmd      redis.Cmder
	elements []any
	reached  int             // the elements before it are answered or gaps
	gaps     []int           // where the elements of rest go
	rest     *redis.SliceCmd // for the other keys; nil if there are none
}

// with takes the answers in order. p is nil for the first.
func (p *partialMGet) with(r *request, i int, answer *reply.Reply) *partialMGet {
	if p == nil {
		p = &partialMGet{cmd: r.cmd, elements: make([]any, r.keys.Len())}
	}
	p.skipTo(i)
	p.elements[i], p.reached = answer.Element(), i+1
	return p
}

func (p *partialMGet) skipTo(i int) {
	for ; p.reached < i; p.reached++ {
		p.gaps = append(p.gaps, p.reached)
	}
}

// split follows the last answer.
func (p *partialMGet) split(ctx context.Context, r *request) {
	if p.skipTo(len(p.elements)); len(p.gaps) > 0 {
		args := append(make([]any, 0, 1+len(p.gaps)), "mget")
		for _, i := range p.gaps {
			args = append(args, r.args[r.keys.At(i)])
		}
		p.rest = redis.NewSliceCmd(ctx, args...)
	}
}

// merge completes the command, given the outcome of the rest.
func (p *partialMGet) merge(err error) error {
	if err != nil {
		return err
	}
	if p.rest != nil {
		fetched := p.rest.Val()
		if len(fetched) != len(p.gaps) {
			return fmt.Errorf("hotkey: MGET of %d keys returned %d values", len(p.gaps), len(fetched))
		}
		for i, gap := range p.gaps {
			p.elements[gap] = fetched[i]
		}
	}
	reply.SetElements(p.cmd, p.elements)
	return nil
}
