package fleetdata

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/check"
	"github.com/heatsink/heatsink/internal/rules"
)

const (
	// HeadBytes is the length of a value's first line, which is all that a poll reads.
	HeadBytes = len("HSP1 0000000000000000\n")
	// MaxBytes bounds a value, which every process fetches in the same second.
	MaxBytes = 64 << 10
	// MaxLife is the longest that anything stays published.
	MaxLife = 30 * 24 * time.Hour
	// MaxPinBytes is the longest key that a process can pin.
	MaxPinBytes = 1024

	maxRules, maxPins = 256, 256
	maxRegexpSteps    = 20_000
)

// Bulletin is all that is published for a fleet. Its times are readings of the
// caller's own clock.
type Bulletin struct {
	// Serial orders bulletins. It is the time of publishing in Unix microseconds,
	// or else one more than that of the bulletin before.
	Serial     int64
	Rules      []rules.Settings
	RulesUntil time.Duration
	Pins       []Pin
	// Until is when the value expires. Nothing in it lasts longer.
	Until time.Duration
}

// Pin keeps a key hot.
type Pin struct {
	Key   string
	Until time.Duration
}

// At returns the bulletin without what has lapsed by now.
func (b Bulletin) At(now time.Duration) Bulletin {
	if now >= b.Until {
		return Bulletin{}
	}
	if now >= b.RulesUntil {
		b.Rules = nil
	}
	b.Pins = slices.DeleteFunc(slices.Clone(b.Pins), func(p Pin) bool { return now >= p.Until })
	return b
}

// body counts milliseconds from the write, so that no clocks are compared: the
// key's first TTL less its present one is its age.
type body[Rule any] struct {
	TTL      int64     `json:"ttl_ms"`
	Rules    []Rule    `json:"rules,omitempty"`
	RulesFor int64     `json:"rules_ms,omitzero"`
	Pins     []pinJSON `json:"pins,omitempty"`
}

type pinJSON struct {
	Key []byte `json:"key_base64"`
	For int64  `json:"ms"`
}

// Encode returns the value, which is to expire at Until. It fails for a
// bulletin that processes would refuse.
func (b Bulletin) Encode(now time.Duration) (string, error) {
	left := func(until time.Duration) int64 { return max(until-now, 0).Milliseconds() }
	stored := body[rules.Settings]{TTL: left(b.Until), Rules: b.Rules, RulesFor: left(b.RulesUntil)}
	for _, p := range b.Pins {
		stored.Pins = append(stored.Pins, pinJSON{[]byte(p.Key), left(p.Until)})
	}
	text, err := json.Marshal(stored)
	if err != nil {
		return "", err
	}
	value := fmt.Sprintf("HSP1 %016d\n%s", b.Serial, text)
	_, err = Decode(value, stored.TTL, now)
	return value, err
}

var head = regexp.MustCompile(`^HSP\d (\d{16})\n`)

// SerialOf returns the Serial of a value of any version that starts so, or 0.
func SerialOf(value string) (serial int64) {
	if found := head.FindStringSubmatch(value); found != nil {
		serial, _ = strconv.ParseInt(found[1], 10, 64) // it is digits
	}
	return serial
}

// ErrMalformed hides the cause, which could quote a key's name.
var ErrMalformed = errors.New("the value is malformed, or from a newer release")

// Decode reads a value whose key had that PTTL at now. No error quotes the value.
func Decode(value string, pttl int64, now time.Duration) (Bulletin, error) {
	b := Bulletin{Serial: SerialOf(value)}
	var outline body[struct{ Regexp string }]
	switch {
	case len(value) > MaxBytes:
		return Bulletin{}, fmt.Errorf("the rules and pins take over %d KiB", MaxBytes>>10)
	case b.Serial == 0 || value[3] != '1' || json.Unmarshal([]byte(value[HeadBytes:]), &outline) != nil:
		return Bulletin{}, ErrMalformed
	}
	steps := 0
	for _, r := range outline.Rules {
		if parsed, err := syntax.Parse(r.Regexp, syntax.Perl); err == nil {
			steps += stepsOf(parsed)
		}
	}
	if err := errors.Join(
		check.That(pttl != -1, "the value never expires"),
		check.That(len(outline.Rules) <= maxRules, "there are %d rules, over the limit of %d", len(outline.Rules), maxRules),
		check.That(len(outline.Pins) <= maxPins, "there are %d pins, over the limit of %d", len(outline.Pins), maxPins),
		check.That(steps <= maxRegexpSteps, "the regexps have over %d parts, with their repeats written out", maxRegexpSteps),
	); err != nil {
		return Bulletin{}, err
	}
	var stored body[rules.Settings]
	if json.Unmarshal([]byte(value[HeadBytes:]), &stored) != nil || rules.Check(stored.Rules, true) != nil ||
		stored.TTL <= 0 || stored.TTL > MaxLife.Milliseconds() {
		return Bulletin{}, ErrMalformed
	}
	age := time.Duration(stored.TTL-min(max(pttl, 0), stored.TTL)) * time.Millisecond
	until := func(ms int64) time.Duration {
		return now - age + time.Duration(min(max(ms, 0), stored.TTL))*time.Millisecond
	}
	b.Rules, b.RulesUntil, b.Until = stored.Rules, until(stored.RulesFor), until(stored.TTL)
	for _, p := range stored.Pins {
		b.Pins = append(b.Pins, Pin{string(p.Key), until(p.For)})
	}
	return b, nil
}

// stepsOf estimates the size of a regexp before it is compiled, since seven
// bytes can make a thousand steps.
func stepsOf(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += stepsOf(sub)
	}
	return steps * max(re.Min, re.Max, 1)
}
