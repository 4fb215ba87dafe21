package status

import (
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
	"github.com/heatsink/heatsink/internal/rules"
)

// A key counts as absorbed from this share on.
const absorbedEnough = 0.9

// advice says why a key is not absorbed, and which rule would help, if one would.
func (s *snapshot) advice(halted *attach.Reason, observeOnly bool) (why string, help *rules.Settings) {
	if s.Absorbed >= absorbedEnough*(s.Reads+s.Writes) {
		return "", nil
	}
	better := s.rule.Settings
	if better.Match == "" && better.Regexp == nil {
		better.Match = patternFor(s.Name)
	}
	switch {
	case halted != nil:
		return "Heatsink only counts: " + halted.Text + ".", nil
	case s.long:
		return "Keys over 1 KiB are counted but never served.", nil
	case s.Writes > s.Reads && better.Limit > 0:
		return "It is hot by writes, which go to Redis up to its limit.", nil
	case s.Writes > s.Reads:
		better.Limit = math.Ceil(s.Writes / 2)
		return "It is hot by writes, which only a limit can keep from Redis.", &better
	case observeOnly && better.MaxStale > 0:
		return "ObserveOnly is on.", nil
	case better.MaxStale == 0 && (s.obstacle == obstacle.NoRule || s.obstacle == obstacle.None):
		better.MaxStale = time.Second
		return obstacle.NoRule.String(), &better
	case better.SkipLocal && !better.FromFollowers && s.obstacle == obstacle.None:
		return "Under skip_local, its node keeps an equal share of the reads.", nil
	}
	return s.obstacle.String(), nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

// patternFor returns a glob for a key and its siblings, that JSON can carry.
func patternFor(key string) string {
	end := len(key)
	if colon := strings.LastIndexByte(key, ':'); colon > 0 {
		end = colon + 1
	}
	if odd := strings.IndexFunc(key[:end], func(r rune) bool { return r == utf8.RuneError || !unicode.IsPrint(r) }); odd >= 0 {
		end = odd
	}
	if end == len(key) && key != "" {
		return globEscaper.Replace(key)
	}
	return globEscaper.Replace(key[:end]) + "*"
}
