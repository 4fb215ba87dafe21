package bigkey

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/heatsink/heatsink/bigkey/internal/backup"
	"github.com/heatsink/heatsink/bigkey/internal/chunk"
	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

const writeCommands = "type " + lengthCommands + " append rpush sadd hset zadd xadd xsetid xgroup xclaim" +
	" pexpire pexpireat persist renamenx unlink"

// RestoreOptions say which keys of a backup to bring back, and how.
type RestoreOptions struct {
	// Pattern and Patterns are Redis globs or names, of which a key must match one.
	Pattern  string
	Patterns []string
	// DB is the one database whose keys to bring back; nil is all.
	DB *int
	// Persist drops the expiry of keys and of hashes' fields, and so also brings back those whose time has passed.
	Persist bool
	// AllowEviction writes a key even if it does not fit under maxmemory.
	AllowEviction bool
	// OnOutcome is called as each key is settled.
	OnOutcome func(Outcome)
}

// Restore brings back the keys of a backup that [Plan.Run] wrote, each in its
// own database. A key appears whole or not at all, and never replaces another.
// Damage to the file costs only the keys that it hits, and is returned as an
// error beside the outcomes. To get past a damaged length, file must be able to
// seek, as an [os.File] on a disk can. A pattern or DB that matches no key is an error too.
func Restore(ctx context.Context, server Server, file io.Reader, opts RestoreOptions) ([]Outcome, error) {
	dialer, err := server.dialer()
	if err != nil {
		return nil, err
	}
	if err := checkGlobs(opts.Pattern, opts.Patterns); err != nil {
		return nil, err
	}
	in, err := backup.NewReader(file)
	if err != nil {
		return nil, err
	}
	router, err := deployment.NewRouter(ctx, dialer)
	if err != nil {
		return nil, withACL(err, dialer, writeCommands)
	}
	defer router.Close()
	var outcomes []Outcome
	for chosen := filter(opts.DB, opts.Pattern, opts.Patterns...); ctx.Err() == nil; {
		saved, err := in.Next()
		if errors.Is(err, io.EOF) {
			return outcomes, opts.unmatched(outcomes)
		} else if err != nil {
			return outcomes, err
		}
		if !chosen(saved.DB, saved.Name) {
			continue
		}
		o := Outcome{Key: savedKey(saved), Result: Restored}
		r := restoration{opts, router, in, saved, &o}
		if err := r.run(ctx); err != nil {
			o = outcomeOf(o.Key, withACL(err, dialer, writeCommands))
		}
		if outcomes = append(outcomes, o); opts.OnOutcome != nil {
			opts.OnOutcome(o)
		}
	}
	return outcomes, ctx.Err()
}

// unmatched returns an error if a filter chose none of a whole backup's keys.
func (o RestoreOptions) unmatched(outcomes []Outcome) error {
	keys, what := make([]Key, len(outcomes)), "key in the backup"
	for i := range outcomes {
		keys[i] = outcomes[i].Key
	}
	if o.DB != nil {
		what = fmt.Sprintf("key of database %d in the backup", *o.DB)
	}
	if notes := choosing(o.Pattern, o.Patterns...).unmatched(keys, what); len(notes) > 0 {
		return errors.New(strings.Join(notes, "; "))
	}
	if len(keys) == 0 {
		return fmt.Errorf("there is no %s", what)
	}
	return nil
}

func savedKey(saved backup.Key) Key {
	k := Key{Name: saved.Name, DB: saved.DB, Master: saved.Master, Type: saved.Type, Elements: &saved.Length, Accuracy: Unknown}
	if saved.Type == "string" {
		k.Elements = new(int64(1))
	}
	if saved.Bytes > 0 {
		k.Bytes, k.Accuracy = &saved.Bytes, Estimated
	}
	return k
}

// restoration brings back the key that a backup's reader is at.
type restoration struct {
	RestoreOptions
	router  *deployment.Router
	in      *backup.Reader
	saved   backup.Key
	outcome *Outcome
}

func (r *restoration) run(ctx context.Context) error {
	k := &r.outcome.Key
	c, err := r.router.Primary(ctx, k.Master, k.DB, k.Name)
	if err != nil {
		return err
	}
	k.Node = c.Addr
	if r.Persist {
		r.saved.ExpireAt = 0
	}
	if r.saved.ExpireAt != 0 && r.saved.ExpireAt <= c.Now().UnixMilli() {
		return errors.New("it would have expired by now; --persist brings it back without an expiry")
	}
	draft, err := chunk.NewDraft(c, k.Name, k.Type)
	if err != nil {
		return err
	}
	if err := roomFor(c, r.saved.Bytes, r.AllowEviction); err != nil {
		return err
	}
	if err = r.fill(ctx, c, draft); err != nil {
		return errors.Join(err, discard(ctx, r.router, Key{Name: draft.Name(), DB: k.DB, Master: k.Master, Type: k.Type}))
	}
	r.outcome.Reason = draft.Difference
	return nil
}

func (r *restoration) fill(ctx context.Context, conn *deployment.Conn, draft *chunk.Draft) error {
	err := r.in.Chunks(func(c chunk.Chunk) error {
		if r.Persist && c.Kind == chunk.FieldExpiry {
			return nil
		}
		return draft.Add(ctx, c)
	})
	if err != nil {
		return err
	}
	if draft.Length != r.saved.Length {
		return fmt.Errorf("the backup has %d of its %d elements", draft.Length, r.saved.Length)
	}
	if err := r.router.StillPrimary(ctx, conn, r.saved.Master, r.saved.DB, r.saved.Name); err != nil {
		return err
	}
	return draft.Publish(ctx, r.saved.ExpireAt)
}

func roomFor(c *deployment.Conn, bytes int64, allowEviction bool) error {
	if allowEviction {
		return nil
	}
	if err := chunk.Room(c, bytes); err != nil {
		return fmt.Errorf("%w; --allow-eviction writes it at the cost of other keys", err)
	}
	return nil
}

// discard removes a key that this package has just created, even after ctx has ended.
func discard(ctx context.Context, router *deployment.Router, k Key) error {
	ctx = context.WithoutCancel(ctx)
	c, err := router.Primary(ctx, k.Master, k.DB, k.Name)
	if err == nil {
		if _, err = c.Do("UNLINK", k.Name); wire.Unavailable(err) {
			err = chunk.Drain(ctx, c, k.Name, k.Type)
		}
	}
	if err != nil {
		return fmt.Errorf("the unfinished copy \"%s\" could not be removed: %w", keyname.Text(k.Name), err)
	}
	return nil
}
