package hotkey

import (
	"math"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// A key counts as absorbed from this share on.
const absorbedEnough = 0.9

var explanations = map[obstacle]string{
	readExact:       "Exact reads are shared only while several are in flight.",
	readFresh:       "Its reads are made under Fresh.",
	notRepeatable:   "It is read by a command whose reply cannot be reused, or with an argument over 1 KiB.",
	pipelined:       "It is read in pipelines, where only plain reads under MaxStale, before any script or blocking command, are answered.",
	derivedClient:   "It is read in a transaction or through Conn, WithTimeout or an autopipeline, which always see the server.",
	tooManyVariants: "It is read with more different arguments than are kept.",
	writtenTooOften: "This process writes it too often for caching to pay.",
	noRoom:          "The local cache has no room for it: raise CacheBytes.",
	tooSlow:         "Its entries die before they arrive: MaxStale or its TTL is shorter than a fetch.",
	noPrimary:       "The client reaches only a replica.",
	overLimit:       "Its limit leaves no room for fetching it.",
	readRarely:      "Each of its reads comes less often than once in MaxStale.",
	fillFailed:      "Fetching it with its TTL fails: check the server, and that the ACL allows PTTL.",
}

// advise says why a key is not absorbed, and which rule would help, if one would.
func (h *Hook) advise(s *snapshot) (why string, help *Rule) {
	requests := s.Reads + s.Writes
	if s.Absorbed >= absorbedEnough*requests {
		return "", nil
	}
	halted, observeOnly := h.restraints()
	better, blamed := s.rule.Rule, obstacle(s.source.obstacle.Load())
	if better.Match == "" && better.Regexp == nil {
		better.Match = patternFor(s.Name)
	}
	switch {
	case halted != nil:
		return "Heatsink only counts: " + halted.explanation + ".", nil
	case s.source.long:
		return "Keys over 1 KiB are counted but never served.", nil
	case s.Writes > s.Reads && better.Limit > 0:
		return "It is hot by writes, which go to Redis up to its limit.", nil
	case s.Writes > s.Reads:
		better.Limit = math.Ceil(s.Writes / 2)
		return "It is hot by writes, which only a limit can keep from Redis.", &better
	case observeOnly && better.MaxStale > 0:
		return "ObserveOnly is on.", nil
	case better.MaxStale == 0 && (observeOnly || blamed == readExact || blamed == pipelined || blamed == noObstacle):
		better.MaxStale = time.Second
		return "No rule lets it be answered from memory. " + explanations[readExact], &better
	case better.SkipLocal && blamed == noObstacle:
		return "Under skip_local, its node keeps an equal share of the reads.", nil
	case blamed == readExact:
		return "It is read together with other keys, by a command that memory cannot answer.", nil
	case blamed == noObstacle:
		return "It has only just turned hot, or it changes often.", nil
	}
	return explanations[blamed], nil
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
