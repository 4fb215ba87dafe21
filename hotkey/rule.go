package hotkey

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/heatsink/heatsink/internal/check"
	"github.com/heatsink/heatsink/internal/glob"
	"github.com/heatsink/heatsink/internal/keyname"
)

const (
	maxRules        = 10_000
	maxStaleness    = 30 * 24 * time.Hour
	maxReplicas     = 64
	minReplicaStale = 10 * time.Millisecond
)

// Rule says how to treat the keys that it matches.
type Rule struct {
	// Match is a Redis glob, as for SCAN MATCH. Set either Match or Regexp.
	Match string
	// Regexp matches anywhere in a key, unless it is anchored.
	Regexp *regexp.Regexp

	// Ignore keeps the keys from being counted or served. A last rule that
	// ignores "*" turns the others into an allow-list.
	Ignore bool
	// Threshold replaces the Config's.
	Threshold float64

	// MaxStale is how far a reply may lag behind others' writes. Above zero, hot
	// keys are answered from memory.
	MaxStale time.Duration
	// StaleIfError is how much longer a reply is given while Redis is
	// unreachable, loading or slow. It needs MaxStale.
	StaleIfError time.Duration
	// Replicas is how many copies of a hot key to keep on other shards, up to 64.
	// It needs a MaxStale of at least 10 ms, and a ClusterClient or Ring.
	Replicas int
	// SkipLocal reads from the Replicas without keeping anything in memory.
	SkipLocal bool

	// Limit is the commands a second that this process may send for one hot key.
	// The excess fails with ErrLimited. Transactions are never refused.
	Limit float64
	// ShowKeys puts the keys' names into metrics and logs.
	ShowKeys bool
}

func (r *Rule) check(sharded bool) error {
	settings := *r
	settings.Match, settings.Regexp, settings.Ignore = "", nil, false
	return errors.Join(
		check.That((r.Match == "") != (r.Regexp == nil), "set either Match or Regexp"),
		check.That(len(r.Match) <= glob.MaxBytes, "Match is over %d bytes", glob.MaxBytes),
		check.That(!r.Ignore || settings == Rule{}, "Ignore excludes all other settings"),
		check.Rate("Threshold", r.Threshold),
		check.Rate("Limit", r.Limit),
		check.That(0 <= r.MaxStale && r.MaxStale <= maxStaleness, "MaxStale must be from 0 to 30 days, not %v", r.MaxStale),
		check.That(0 <= r.StaleIfError && r.StaleIfError <= maxStaleness, "StaleIfError must be from 0 to 30 days, not %v", r.StaleIfError),
		check.That(r.StaleIfError == 0 || r.MaxStale != 0, "StaleIfError needs MaxStale"),
		check.That(r.StaleIfError == 0 || !r.SkipLocal, "StaleIfError needs the local cache, which SkipLocal turns off"),
		check.Between("Replicas", r.Replicas, 0, maxReplicas),
		check.That(r.Replicas <= 0 || r.MaxStale >= minReplicaStale, "Replicas needs a MaxStale of at least %v", minReplicaStale),
		check.That(r.Replicas <= 0 || sharded, "Replicas needs a ClusterClient or a Ring"),
		check.That(!r.SkipLocal || r.Replicas != 0, "SkipLocal needs Replicas"),
	)
}

// rule is a checked Rule. It never changes.
type rule struct {
	Rule
	glob  glob.Pattern
	label string // the pattern, as text; empty for keys that match no Rule
	// hotAt is the requests in a window that make a key hot, and nominateAt the
	// count in the sketch that makes it a candidate.
	hotAt      float64
	nominateAt uint32
}

// local reports whether the rule keeps replies in memory.
func (r *rule) local() bool { return r.MaxStale > 0 && !r.SkipLocal }

func (r *rule) servesLike(other *rule) bool {
	return r.MaxStale == other.MaxStale && r.StaleIfError == other.StaleIfError &&
		r.Replicas == other.Replicas && r.SkipLocal == other.SkipLocal
}

// ruleSet never changes.
type ruleSet struct {
	rules    []*rule
	fallback *rule
	// Summaries of all rules, so that a cold command matches none.
	nominateAt uint32
	maxHotAt   float64
	stale      bool // some rule has MaxStale
	local      bool
}

func compileRules(rules []Rule, cfg *Config, sharded bool) (*ruleSet, error) {
	if len(rules) > maxRules {
		return nil, fmt.Errorf("there are %d Rules, over the limit of %d", len(rules), maxRules)
	}
	set := &ruleSet{fallback: compileRule(Rule{}, cfg)}
	set.nominateAt, set.maxHotAt = set.fallback.nominateAt, set.fallback.hotAt
	for i, given := range rules {
		if err := given.check(sharded); err != nil {
			return nil, fmt.Errorf("in Rules[%d]: %w", i, err)
		}
		r := compileRule(given, cfg)
		set.rules = append(set.rules, r)
		set.nominateAt, set.maxHotAt = min(set.nominateAt, r.nominateAt), max(set.maxHotAt, r.hotAt)
		set.stale, set.local = set.stale || r.MaxStale > 0, set.local || r.local()
	}
	return set, nil
}

func compileRule(given Rule, cfg *Config) *rule {
	r := &rule{Rule: given, glob: glob.Compile(given.Match), label: keyname.Text(given.Match)}
	if given.Regexp != nil {
		r.label = "/" + given.Regexp.String() + "/"
	}
	r.hotAt = cmp.Or(given.Threshold, cfg.Threshold) * cfg.Window.Seconds()
	r.nominateAt = uint32(min(max(r.hotAt*nominationShare, 1), maxNominationCount))
	return r
}

func (s *ruleSet) match(key string) *rule {
	for _, r := range s.rules {
		if r.Regexp == nil && r.glob.Match(key) || r.Regexp != nil && r.Regexp.MatchString(key) {
			return r
		}
	}
	return s.fallback
}
