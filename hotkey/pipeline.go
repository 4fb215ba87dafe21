package hotkey

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/command"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/bulk"
)

// pipelineChain is the hook's place in one client's chain for pipelines or for
// transactions.
type pipelineChain struct {
	hook   *Hook
	next   redis.ProcessPipelineHook
	first  bool // the client's own chain for plain pipelines
	pooled bool // that one, or its chain for transactions
}

// pipelineRun decides, command by command, what of a pipeline is sent.
type pipelineRun struct {
	hook *Hook
	mode int32
	now  moment
	// local is whether memory may still answer. After a fence, the caller may
	// count on the read coming later than the start of the pipeline.
	local   bool
	written writtenKeys

	known    []redis.Cmder // sent, and with a record
	writes   bool
	stateful bool
	sample   request // the first with a record, for node hooks to check
	sentKeys int
	partials []*partialMGet
}

func (c *pipelineChain) process(ctx context.Context, cmds []redis.Cmder) error {
	h := c.hook
	run := pipelineRun{hook: h, mode: h.modeOf(c.first)}
	if run.mode == closed {
		return c.next(ctx, cmds)
	}
	run.local = run.mode != counting && h.detector.rules.Load().local && servable(ctx)
	sent, changed := run.plan(ctx, cmds)
	if run.stateful && leavesState(h.single(), cmds, c.pooled) {
		h.stopServing(connectionState)
	}
	if run.sample.known && h.modeOf(c.pooled) == counting {
		h.probeSoon(ctx)
	}

	var err error
	if len(sent) > 0 || !changed { // go-redis panics on an empty pipeline
		err = c.next(h.marked(ctx, &run.sample), sent)
		run.finish(sent)
	}
	if !changed {
		return err
	}
	for _, p := range run.partials {
		p.cmd.SetErr(p.merge(p.rest.Err()))
	}
	// Exec returns a failure of the pipeline as such, or else the first error.
	if first := bulk.FirstError(cmds); first != nil && (err == nil || isReplyError(err)) {
		return first
	}
	return err
}

// plan counts the commands, answers those that it can, and returns what to send.
func (p *pipelineRun) plan(ctx context.Context, cmds []redis.Cmder) (sent []redis.Cmder, changed bool) {
	var uncounted coldBatch
	for i := 0; i < len(cmds); i++ {
		cold := cmds[i:][:p.countColdRun(&uncounted, cmds[i:])]
		if changed {
			sent = append(sent, cold...)
		}
		if i += len(cold); i == len(cmds) {
			break
		}
		if p.writes {
			p.written.earlier = cmds[:i]
		}
		out := p.step(ctx, cmds[i])
		if out != cmds[i] && !changed {
			sent, changed = slices.Clip(cmds[:i]), true
		}
		if changed && out != nil {
			sent = append(sent, out)
		}
	}
	if !changed {
		return cmds, false
	}
	return sent, true
}

// step returns what to send in place of cmd: itself, another, or nil if cmd has
// its answer.
func (p *pipelineRun) step(ctx context.Context, cmd redis.Cmder) redis.Cmder {
	h, r := p.hook, parse(cmd)
	p.noteFence(r)
	p.writes = p.writes || r.spec.Is(command.Write|command.Fence)
	if p.local && p.mode == serving && r.spec.Is(command.Repeatable) && r.keys.Len() > 0 {
		if partial, answered := p.answer(ctx, r); answered {
			return nil
		} else if partial != nil {
			p.partials = append(p.partials, partial)
			r = parse(partial.rest)
		}
	}

	h.count(r, &p.now)
	if r.known && !p.sample.known {
		p.sample = *r
	}
	switch {
	case r.hot == nil:
	case p.mode == rehearsing && p.local:
		h.rehearseLocal(r, &p.now)
	case p.mode == serving && !h.admit(r):
		r.cmd.SetErr(ErrLimited)
		h.settle(r, refused)
		return nil
	case !p.local || r.hot.rule.Load().MaxStale == 0 || !r.spec.Is(command.Repeatable):
		r.hot.blameRead(r, pipelined, p.mode == counting)
	}
	p.sentKeys += r.counted()
	if r.known {
		p.known = append(p.known, r.cmd)
	}
	return r.cmd
}

func (p *pipelineRun) noteFence(r *request) {
	if !r.spec.Is(command.Fence) {
		return
	}
	p.local = false
	if r.spec.Is(command.Stateful) {
		p.mode, p.stateful = counting, true
	}
}

// finish invalidates and settles for all that was sent, at little cost for cold reads.
func (p *pipelineRun) finish(sent []redis.Cmder) {
	h, afterMulti := p.hook, false
	h.stats.requests[fromRedis].Add(p.sentKeys, 0)
	var now moment
	for _, cmd := range sent {
		known := len(p.known) > 0 && p.known[0] == cmd
		if known {
			p.known = p.known[1:]
		} else if !p.writes && !h.notable(reply.Measure(cmd)) {
			continue
		}
		r := parse(cmd)
		afterMulti = afterMulti || r.spec == command.Multi
		h.invalidateFor(r, afterMulti)
		if r.known = known; r.counted() > 0 {
			h.weigh(r, fromRedis, &now)
		}
	}
}

func isReplyError(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
