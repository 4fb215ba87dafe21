package bigkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/heatsink/heatsink/bigkey/internal/backup"
	"github.com/heatsink/heatsink/bigkey/internal/chunk"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	readCommands  = "getrange lrange zrange sscan hscan xrange xpending"
	drainCommands = "renamenx hscan sscan hdel srem ltrim zremrangebyrank xtrim pexpireat wait"

	backlogPoll     = 10 * time.Millisecond
	backlogPatience = 2 * time.Minute
	// freeTime is a generous time to free an element, for servers that do not show their backlog.
	freeTime = 500 * time.Nanosecond
)

// newerDrainCommands are apart because a server without the type would reject a rule for them.
var newerDrainCommands = map[string]string{"array": "arscan ardelrange"}

var (
	errAudit   = errors.New("cannot write the audit log")
	errBacklog = errors.New("the server's lazy-free backlog does not drain")
)

// RunOptions say how to remove keys.
type RunOptions struct {
	// Backup is a new file in which each key is saved, for [Restore], before it goes.
	Backup string
	// Audit gets a JSON line for each outcome, and one before each removal.
	Audit io.Writer
	// Gradual renames each key and empties it in batches, in place of UNLINK. A
	// key of a type that cannot be, such as a vector set, stays.
	Gradual bool
	// OnOutcome is called as each of the plan's Keys is settled.
	OnOutcome func(Outcome)
}

// unlinker is one call of Run.
type unlinker struct {
	*Plan
	RunOptions
	file *backup.Writer
	// freed is when each node should have freed the last key, for those without INFO.
	freed map[string]time.Time
}

// Run removes the plan's Keys, each only if it still meets the options. It
// returns an Outcome for each, also when it stops early with an error because
// ctx ended or the backup or audit log failed.
func (p *Plan) Run(ctx context.Context, opts RunOptions) (outcomes []Outcome, err error) {
	if p.router == nil {
		return nil, errors.New("bigkey: a Plan must come from PlanUnlink")
	}
	defer p.disconnect()
	u := &unlinker{Plan: p, RunOptions: opts, freed: map[string]time.Time{}}
	for _, o := range p.Spared {
		err = cmp.Or(err, audit(u.Audit, o, "", ""))
	}
	if err == nil && u.Backup != "" && len(p.Keys) > 0 {
		u.file, err = backup.Create(u.Backup)
	}
	for _, k := range p.Keys {
		o := Outcome{k, Left, "the run stopped before it"}
		if err = cmp.Or(err, ctx.Err()); err == nil {
			o, err = u.tryKey(ctx, k)
		}
		err = cmp.Or(err, audit(u.Audit, o, u.Backup, ""))
		if outcomes = append(outcomes, o); u.OnOutcome != nil {
			u.OnOutcome(o)
		}
	}
	if u.file != nil {
		err = cmp.Or(err, u.file.Close())
	}
	return outcomes, err
}

// tryKey returns an error only if the run cannot go on.
func (u *unlinker) tryKey(ctx context.Context, k Key) (o Outcome, fatal error) {
	err := u.remove(ctx, &k)
	switch o = (Outcome{Key: k, Result: Unlinked}); {
	case err == nil:
	case ctx.Err() != nil && errors.Is(err, ctx.Err()):
		o, fatal = Outcome{k, Left, "the run was interrupted"}, err
	case errors.Is(err, errAudit), errors.Is(err, backup.ErrWrite), errors.Is(err, errBacklog):
		o, fatal = outcomeOf(k, err), err
	case wire.Unknown(err) && strings.Contains(err.Error(), "UNLINK"):
		o = outcomeOf(k, fmt.Errorf("%w; --gradual needs no UNLINK", err))
	default:
		o = outcomeOf(k, withACL(err, u.dialer, u.commands(k.Type)))
	}
	switch {
	case u.file == nil:
	case o.Result == Unlinked, o.Result == Unfinished:
		u.file.Keep()
	default:
		fatal = cmp.Or(fatal, u.file.Discard())
	}
	return o, fatal
}

func (u *unlinker) commands(keyType string) string {
	commands := unlinkCommands
	if u.file != nil {
		commands += " " + readCommands
	}
	if u.Gradual {
		commands += " " + drainCommands + " " + newerDrainCommands[keyType]
	}
	return commands
}

func (u *unlinker) remove(ctx context.Context, k *Key) error {
	c, err := u.router.Primary(ctx, k.Master, k.DB, k.Name)
	if err != nil {
		return err
	}
	k.Node = c.Addr
	if err := u.awaitBacklog(ctx, c); err != nil {
		return err
	}
	r := &removal{check: check{UnlinkOptions: &u.opts, conn: c, key: k}}
	if u.Gradual {
		if !chunk.Drainable(k.Type) {
			return spared{Left, fmt.Sprintf("a %s cannot be emptied in batches; without --gradual it is unlinked at once", keyname.Text(k.Type))}
		}
		r.trash = deployment.Sibling(k.Name, "trash")
	}
	logStart := sync.OnceValue(func() error { return audit(u.Audit, Outcome{Key: *k, Result: started}, u.Backup, r.trash) })
	r.announce = func() error {
		return cmp.Or(logStart(), u.router.StillPrimary(ctx, c, k.Master, k.DB, k.Name), u.sameDatabases(c, k.Master),
			u.unusedOnReplicas(ctx, c, k))
	}
	if u.file != nil {
		r.save = func(ctx context.Context) error { return u.save(ctx, c, k) }
	}
	if err := r.run(ctx); err != nil {
		return err
	}
	if r.trash == "" {
		u.freed[c.Addr] = time.Now().Add(time.Duration(orZero(k.Elements)) * freeTime)
	} else if err := u.drain(ctx, c, k, r.trash); err != nil {
		return spared{Unfinished, fmt.Sprintf("it is gone, but what is left of it is still in %q: %v", r.trash,
			withACL(err, u.dialer, u.commands(k.Type)))}
	}
	return nil
}

// drain empties the key that k was renamed to.
func (u *unlinker) drain(ctx context.Context, c *deployment.Conn, k *Key, trash string) error {
	if err := chunk.Drain(ctx, c, trash, k.Type); err != nil {
		return err
	}
	return u.router.StillPrimary(context.WithoutCancel(ctx), c, k.Master, k.DB, k.Name)
}

func (u *unlinker) save(ctx context.Context, c *deployment.Conn, k *Key) error {
	header, err := chunk.Describe(ctx, c, k.Name)
	if err != nil {
		return err
	}
	return u.file.Save(backup.Key{Name: k.Name, Master: k.Master, DB: k.DB, Header: header}, func(emit func(chunk.Chunk) error) error {
		return chunk.Read(ctx, c, k.Name, header, emit)
	})
}

// awaitBacklog waits until the server has freed what was unlinked before.
func (u *unlinker) awaitBacklog(ctx context.Context, c *deployment.Conn) error {
	for deadline := time.Now().Add(u.patience); ; {
		switch info, err := c.Info("memory"); {
		case err != nil:
			return err
		case info == nil:
			return clock.Sleep(ctx, time.Until(u.freed[c.Addr]))
		case info.Int("lazyfree_pending_objects") == 0:
			return nil
		case time.Now().After(deadline):
			return errBacklog
		}
		if err := clock.Sleep(ctx, backlogPoll); err != nil {
			return err
		}
	}
}
