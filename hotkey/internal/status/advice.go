package status

import (
	"fmt"
	"regexp"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
	"github.com/heatsink/heatsink/internal/rules"
)

const (
	// A key counts as absorbed from this share on.
	absorbedEnough = 0.9
	// While some requests succeed, the key's own load may be what fails the others.
	beyondRules = 0.9
	// A write of this size travels in no batch.
	largeWriteBytes = 32 << 10

	suggestedStale = time.Second
	// An entry must be read this often in its life to pay for its fill.
	minReadsPerFill = 4
	// A key that keeps changing is fetched this often a second.
	refillsWhileChanging = 20
)

// advice says why a key is not absorbed, and which rules would help.
type advice struct {
	Why      string          `json:"why,omitzero"`
	Help     *rules.Settings `json:"help,omitzero"` // the first remedy's rule
	Remedies []remedy        `json:"remedies,omitzero"`
	Place    string          `json:"place,omitzero"`
}

// remedy is a rule that works without the others.
type remedy struct {
	Rule   rules.Settings `json:"rule"`
	Effect string         `json:"effect"`
	Cost   string         `json:"cost"`
}

type hookState struct {
	halted                   *attach.Reason
	observeOnly, onlyReplica bool
}

func (s *snapshot) advise(hook hookState) advice {
	requests := s.Reads + s.Writes
	switch {
	case s.Failed > beyondRules*requests:
		return advice{Why: "Its requests fail: Redis does not answer them, or answers with an error."}
	case s.Absorbed >= absorbedEnough*requests && s.Refused == 0:
		return advice{}
	case hook.halted != nil:
		return advice{Why: "Heatsink only counts: " + hook.halted.Text + "."}
	case s.long:
		return advice{Why: "Keys over 1 KiB are never answered from memory, and their whole names are not kept."}
	}
	a := advice{Why: s.why(hook)}
	delay, memory := s.delayRemedy(), s.memoryRemedy()
	if hook.onlyReplica {
		memory = nil
	}
	for _, r := range []*remedy{delay, memory} {
		if r == nil {
			continue
		}
		if r.Rule.Limit > 0 {
			r.Cost += fmt.Sprintf(" The present limit of %v a second no longer applies to this key.", r.Rule.Limit)
			r.Rule.Limit = 0
		}
		a.Place = s.narrow(&r.Rule)
		a.Remedies = append(a.Remedies, *r)
		a.Help = &a.Remedies[0].Rule
	}
	return a
}

func (s *snapshot) why(hook hookState) string {
	var why string
	switch {
	case hook.observeOnly && s.rule.MaxStale+s.rule.MaxDelay > 0:
		return "ObserveOnly is on."
	case s.largeWrites():
		why = "It is hot by writes of 32 KiB or more, which each go to Redis alone."
	case s.Writes > s.Reads:
		why = "It is hot by writes, which memory cannot answer."
	case s.Obstacle == obstacle.NoRule && hook.onlyReplica:
		why = obstacle.NoPrimary.String()
	case s.Obstacle == obstacle.None && s.rule.SkipLocal && !s.rule.FromFollowers:
		why = "Under skip_local, its node keeps an equal share of the reads."
	default:
		why = s.Obstacle.String()
	}
	switch {
	case s.Barrier != obstacle.None && why != s.Barrier.String():
		why += " " + s.Barrier.String()
	case s.Barrier != obstacle.None || s.rule.MaxDelay == 0 || s.largeWrites():
	case s.delayWorks():
		why += " max_delay keeps its round trips low already."
	default:
		why += " max_delay gathers little: one goroutine makes its calls, their deadlines are too near, or the batches are full."
	}
	if s.Failed > 0 {
		why = "Some of its requests fail. " + why
	}
	if s.Refused > 0 {
		why = fmt.Sprintf("Its limit of %v a second refuses requests. %s", s.rule.Limit, why)
	}
	return why
}

func (s *snapshot) largeWrites() bool {
	return s.Writes > s.Reads && s.Bytes >= largeWriteBytes*(s.Reads+s.Writes-s.Refused) && s.Bytes > 0
}

// delayWorks reports whether the key's commands leave about once in MaxDelay, or less often.
func (s *snapshot) delayWorks() bool { return s.RoundTrips*s.rule.MaxDelay.Seconds() <= 2 }

// delayRemedy picks the shortest delay that gathers ten round trips into one, or
// else the longest, if that gathers two.
func (s *snapshot) delayRemedy() *remedy {
	const shortest, longest = 5 * time.Millisecond, 20 * time.Millisecond
	gathered := func(d time.Duration) float64 { return (s.RoundTrips + s.Refused) * d.Seconds() }
	delay := shortest
	for delay < longest && gathered(delay) < 10 {
		delay *= 2
	}
	if gathered(delay) < 2 || s.Barrier != obstacle.None || s.largeWrites() || s.rule.MaxDelay >= shortest || !s.delayWorks() {
		return nil
	}
	r := &remedy{
		Rule:   s.rule.Settings,
		Effect: fmt.Sprintf("Send its commands together, in about %d round trips a second. Replies stay exact.", time.Second/delay),
		Cost: fmt.Sprintf("Each call waits up to %v longer. That slows a lock, or a small pool of workers: each makes at most %d calls a second. "+
			"One goroutine in a loop keeps its speed and saves nothing.", delay, time.Second/delay),
	}
	r.Rule.MaxDelay = delay
	return r
}

// memoryRemedy returns the least that has memory answer the key's reads.
func (s *snapshot) memoryRemedy() *remedy {
	r := &remedy{Rule: s.rule.Settings, Effect: "Answer repeated reads from memory."}
	// Each write of this process costs a fill, and the reads that come during it.
	lag := !r.Rule.LagOwnWrites && s.Reads < 2*minReadsPerFill*s.Writes
	switch {
	case s.Name == "" || s.Reads*suggestedStale.Seconds() < minReadsPerFill || 3*s.Reads < s.Writes:
		return nil
	case lag && s.Reads < minReadsPerFill*min(s.Writes, refillsWhileChanging):
		return nil
	case r.Rule.MaxStale == 0 && s.Obstacle == obstacle.NoRule:
		r.Rule.MaxStale = suggestedStale
		r.Cost = fmt.Sprintf("A reply may be up to %v behind others' writes.", suggestedStale)
	case r.Rule.SkipLocal && (s.Obstacle == obstacle.None || s.Obstacle == obstacle.NotSingle):
		r.Rule.SkipLocal = false
		r.Cost = fmt.Sprintf("Its replies take room in the local cache, and may be up to %v old, as now.", r.Rule.MaxStale)
	case lag && s.rule.Local() && (s.Obstacle == obstacle.None || s.Obstacle == obstacle.WrittenOften):
		r.Cost = fmt.Sprintf("A reply may be up to %v old, as now.", r.Rule.MaxStale)
	default:
		return nil
	}
	if lag {
		r.Rule.LagOwnWrites = true
		r.Cost += " It may also miss what this process has just written."
	}
	r.Cost += " Do not use it for a lock, or for a read that decides a write."
	return r
}

var emptyKey = regexp.MustCompile(`^$`)

// narrow makes a rule the key's own, and returns where it goes in a rule file.
func (s *snapshot) narrow(rule *rules.Settings) (place string) {
	pattern, exact := patternFor(s.Name)
	if rule.Match, rule.Regexp = pattern, nil; s.Name == "" {
		rule.Regexp = emptyKey
	}
	switch {
	case s.rule.Published:
		place = `Put it first in "rules" of the file that is published for the fleet, whose rules come before this process's own.`
	case s.rule.Match == pattern && pattern != "":
		return `Put it into "rules" in place of this key's present rule.`
	case s.Rule == "":
		place = `Put it first in "rules".`
	default:
		place = `Put it first in "rules", since the first rule that matches applies. Leave the present rule for its other keys.`
	}
	if !exact {
		place += " JSON cannot carry every byte of this name, so the pattern also matches names that differ only in such bytes."
	}
	if !rule.ShowKeys {
		place += " Patterns show in metrics and logs: if the name is secret, put * for the secret part."
	}
	return place
}
