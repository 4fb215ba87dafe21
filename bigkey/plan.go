package bigkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/heatsink/heatsink/bigkey/internal/chunk"
	"github.com/heatsink/heatsink/bigkey/internal/measure"
	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

// UnlinkOptions choose the keys to remove. Give one of Report and Names.
type UnlinkOptions struct {
	Report *Report
	// Names are exact, unless AsPrinted is set.
	Names []string
	// AsPrinted lets each of Names also be in a form in which bigkeyscan prints
	// it, with escapes or in quotes. One that then fits two keys is an error.
	AsPrinted bool
	// DB is the database of Names, 0 if nil. With a Report, only its keys in DB are taken.
	DB *int
	// Pattern and Patterns are Redis globs or names, of which a key must match one.
	Pattern  string
	Patterns []string
	// Keep are Redis globs or names of keys that stay, beside those that the Report accepts.
	Keep []string
	// Thresholds are what a named key must reach. If only one is set, the other
	// plays no part. A Report brings its own.
	Thresholds
	// MinIdle spares a key that was used on any node within that time, or since
	// the scan, and one of which that cannot be known.
	MinIdle time.Duration
	// MaxKeys is the most keys to remove, largest first.
	MaxKeys int
	// ConsumerGroups allows removing a stream that has some, which destroys them.
	ConsumerGroups bool
	// TrustAddress takes a report on the word of its address where the servers
	// give no ids. It never overrules ids that differ.
	TrustAddress bool
}

// Plan is what [Plan.Run] will do. It holds no connection.
type Plan struct {
	// Keys are to be removed, in order.
	Keys []Key
	// Spared are the keys that stay.
	Spared []Outcome
	// Notes are what to know before the plan is run, such as a Keep that matches no key.
	Notes []string
	// Unchecked is how many of Spared could not be looked at, as when a node is down.
	Unchecked int

	opts    UnlinkOptions
	dialer  *deployment.Dialer
	router  *deployment.Router
	readers *deployment.Readers
	// swaps is each master's count of SWAPDB when its keys were chosen.
	swaps map[string]int64
	// patience is how long a lazy-free backlog may take to drain.
	patience time.Duration
}

// unlinkCommands are what planning and removing send, beside those of any connection.
const unlinkCommands = "type pttl memory|usage object|encoding object|idletime " + lengthCommands +
	" xinfo eval unlink watch multi exec client|info readonly"

// PlanUnlink looks at the chosen keys as they are now. It changes nothing.
func PlanUnlink(ctx context.Context, server Server, opts UnlinkOptions) (*Plan, error) {
	dialer, err := server.dialer()
	if err != nil {
		return nil, err
	}
	if err := opts.complete(); err != nil {
		return nil, err
	}
	p := &Plan{opts: opts, dialer: dialer, readers: deployment.NewReaders(dialer), swaps: map[string]int64{}, patience: backlogPatience}
	if p.router, err = deployment.NewRouter(ctx, dialer); err == nil {
		defer p.disconnect()
		err = p.choose(ctx)
	}
	if err != nil {
		return nil, withACL(err, dialer, unlinkCommands)
	}
	return p, nil
}

func (p *Plan) disconnect() {
	p.router.Close()
	p.readers.Close()
}

func (o *UnlinkOptions) complete() (err error) {
	switch {
	case (o.Report == nil) == (len(o.Names) == 0):
		return errors.New("bigkey: UnlinkOptions need one of Report and Names")
	// One raised threshold would look like a filter, yet the other would still let keys through.
	case o.Report != nil && o.Thresholds != Thresholds{}:
		return errors.New("bigkey: Thresholds cannot be given with a Report")
	case o.MinIdle < 0 || o.MaxKeys < 0:
		return errors.New("bigkey: MinIdle or MaxKeys is negative")
	}
	if o.Report != nil {
		o.Thresholds, err = o.Report.Thresholds.withDefaults()
	} else {
		o.Thresholds, err = o.onlyThoseGiven()
	}
	o.MaxKeys = cmp.Or(o.MaxKeys, DefaultMaxKeys)
	return cmp.Or(err, checkGlobs(o.Pattern, o.Patterns, o.allKeep()))
}

func (o *UnlinkOptions) allKeep() []string {
	if o.Report == nil {
		return o.Keep
	}
	return slices.Concat(o.Keep, o.Report.Keep)
}

func (p *Plan) choose(ctx context.Context) error {
	candidates, err := p.candidates(ctx)
	if err != nil {
		return err
	}
	kept := keeping(p.opts.allKeep()...)
	for _, k := range candidates {
		switch {
		case k.Accepted || kept.match(k.Name):
			err = spared{Skipped, "it matches a pattern to keep"}
		case p.opts.Report != nil && len(p.Keys) == p.opts.MaxKeys:
			err = p.overLimit()
		default:
			err = p.preview(ctx, &k)
		}
		if err == nil {
			p.Keys = append(p.Keys, k)
			continue
		}
		// With one server, a fault that is not the key's own is every key's.
		_, checked := errors.AsType[spared](err)
		if ctx.Err() != nil || !checked && !wire.KeyDenied(err) && len(p.router.Map.Shards) == 1 {
			return cmp.Or(ctx.Err(), err)
		}
		if !checked || errors.Is(err, errNoIdle) {
			p.Unchecked++
		}
		p.Spared = append(p.Spared, outcomeOf(k, withACL(err, p.dialer, unlinkCommands)))
	}
	slices.SortStableFunc(p.Keys, largestFirst)
	for _, k := range p.Keys[min(len(p.Keys), p.opts.MaxKeys):] {
		p.Spared = append(p.Spared, outcomeOf(k, p.overLimit()))
	}
	p.Keys = p.Keys[:min(len(p.Keys), p.opts.MaxKeys)]
	p.noteOtherThreshold()
	for _, k := range p.Keys {
		if k.Type == "vectorset" {
			p.note("UNLINK stalls the server while it frees a vector set, for up to about 30 ms per 100,000 vectors; " +
				"emptying it in batches is no way out, as VREM can crash the server")
		} else if !chunk.Drainable(k.Type) {
			p.note(fmt.Sprintf("a %s cannot be emptied in batches, and UNLINK stalls the server unless its module frees it in the background",
				keyname.Text(k.Type)))
		}
	}
	return nil
}

// noteOtherThreshold points out the keys under a threshold that the user raised,
// and may take for a filter.
func (p *Plan) noteOtherThreshold() {
	var small, short int64
	for _, k := range p.Keys {
		if k.Bytes != nil && *k.Bytes < p.opts.MinSize {
			small++
		} else if orZero(k.Elements) < p.opts.MinElements {
			short++
		}
	}
	if p.opts.MinSize == measure.Never || p.opts.MinElements == measure.Never {
		return
	}
	const text = "either threshold makes a key big, so the plan takes %s under %s that reached %s"
	size := fmt.Sprintf("--min-size (%s bytes)", humanize.Comma(p.opts.MinSize))
	elements := fmt.Sprintf("--min-elements (%s)", humanize.Comma(p.opts.MinElements))
	if small > 0 && p.opts.MinSize > DefaultMinSize {
		p.note(fmt.Sprintf(text, count(small, "key"), size, elements))
	}
	if short > 0 && p.opts.MinElements > DefaultMinElements {
		p.note(fmt.Sprintf(text, count(short, "key"), elements, size))
	}
}

func (p *Plan) note(text string) {
	if !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

func (p *Plan) overLimit() error {
	return spared{Left, "it is past the limit of " + count(int64(p.opts.MaxKeys), "key")}
}

// candidates returns the keys that match, each once.
func (p *Plan) candidates(ctx context.Context) (keys []Key, err error) {
	db := *cmp.Or(p.opts.DB, new(0))
	for _, name := range p.opts.Names {
		if p.opts.AsPrinted {
			if name, err = resolveName(ctx, p.router, db, name); err != nil {
				return nil, err
			}
		}
		keys = append(keys, Key{Name: name, DB: db, Accuracy: Unknown})
	}
	if report := p.opts.Report; report != nil {
		keys = slices.SortedStableFunc(slices.Values(report.Keys), largestFirst)
	}
	seen := map[keyID]bool{}
	keys = slices.DeleteFunc(keys, func(k Key) bool {
		unwanted := seen[k.id()] || p.opts.DB != nil && k.DB != *p.opts.DB
		seen[k.id()] = true
		return unwanted
	})
	chosen := choosing(p.opts.Pattern, p.opts.Patterns...)
	if err := chosen.unambiguous(keys); err != nil {
		return nil, err
	}
	p.Notes = slices.Concat(chosen, keeping(p.opts.Keep...)).unmatched(keys, "key that was given")
	keys = slices.DeleteFunc(keys, func(k Key) bool { return !chosen.allows(k.Name) })
	if p.opts.Report == nil {
		return keys, nil
	}
	if err := choosing(p.opts.Report.Pattern, p.opts.Report.MorePatterns...).unambiguous(keys); err != nil {
		return nil, fmt.Errorf("the scan's %w", err)
	}
	return p.ofThisDeployment(keys)
}

// ofThisDeployment returns the keys that belong to the servers at hand. Those
// may be just one of the report's Sentinel masters; if they are none, it is an error.
func (p *Plan) ofThisDeployment(keys []Key) ([]Key, error) {
	reported, live := p.opts.Report.Deployment, p.router.Map.Identity()
	masters := map[string]string{} // the report's name to today's
	unproven := false
	for name, ids := range reported.IDs {
		for liveName, liveIDs := range live {
			blind := (len(ids) == 0 || len(liveIDs) == 0) && name == liveName && reported.Address == p.dialer.Addr
			if deployment.SharesID(ids, liveIDs) || blind && p.opts.TrustAddress {
				masters[name] = liveName
			}
			unproven = unproven || blind
		}
	}
	switch {
	case len(masters) == 0 && unproven:
		return nil, errors.New("without INFO nothing proves that the report is of this server; " +
			"allow INFO and scan again, or go by the address alone with --trust-address")
	case len(masters) == 0:
		return nil, fmt.Errorf("the report is of another deployment (%q) than the one at %s, or that has restarted since; scan it again",
			reported.Address, p.dialer.Addr)
	}
	for name, liveName := range masters {
		if swaps, known := reported.Swaps[name]; known {
			p.swaps[liveName] = swaps
		}
	}
	var ours []Key
	for _, k := range keys {
		if master, ok := masters[k.Master]; ok {
			k.Master = master
			ours = append(ours, k)
		} else {
			p.Spared = append(p.Spared, Outcome{k, Left, "it is of another master"})
		}
	}
	return ours, nil
}

func (p *Plan) preview(ctx context.Context, k *Key) error {
	c, err := p.router.Primary(ctx, k.Master, k.DB, k.Name)
	if err != nil {
		return err
	}
	k.Node = c.Addr
	check := &check{UnlinkOptions: &p.opts, conn: c, key: k}
	err = cmp.Or(p.sameDatabases(c, k.Master), check.typeAndUse())
	if err == nil || errors.Is(err, errNoIdle) { // for which this has the reason
		err = cmp.Or(p.unusedOnReplicas(ctx, c, k), err)
	}
	if err != nil {
		p.noteScansAsUse(c, k, err)
		return err
	}
	// A plan that is never run must not make its keys look used to the next one.
	if c.NoTouch || p.opts.Report == nil && p.opts.MinIdle == 0 {
		return check.sizeAndGroups(ctx)
	}
	if k.Bytes == nil {
		if estimate, err := c.Do("MEMORY", "USAGE", k.Name); err == nil {
			k.Bytes, k.Accuracy = &estimate.Int, Estimated
		}
	}
	return nil
}

// sameDatabases returns an error if the databases may have changed places. Their
// keys often have the same names, types and sizes, so nothing else would show it.
func (p *Plan) sameDatabases(c *deployment.Conn, master string) error {
	now, known, err := c.Swaps()
	if err != nil || !known {
		return err
	}
	if then, seen := p.swaps[master]; seen && then != now {
		return errSwapped
	}
	p.swaps[master] = now
	return nil
}
