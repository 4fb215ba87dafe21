// Package glob matches names the way Redis's KEYS and SCAN MATCH do: byte by
// byte, with *, ?, [set], [^set], [a-z] and backslash escapes. Every pattern is
// valid.
package glob

import "strings"

// MaxBytes is the longest pattern that callers accept from users.
const MaxBytes = 4096

// Pattern is a compiled glob. It is safe for concurrent use.
type Pattern struct {
	prefix string // the literal bytes that every match starts with
	steps  []step // the rest
}

// step is a star, or else one byte out of a set.
type step struct {
	star bool
	set  [4]uint64
}

func (s *step) add(b byte)      { s.set[b>>6] |= 1 << (b & 63) }
func (s *step) has(b byte) bool { return s.set[b>>6]&(1<<(b&63)) != 0 }

func (s *step) invert() {
	for i := range s.set {
		s.set[i] = ^s.set[i]
	}
}

// Compile parses a pattern.
func Compile(pattern string) Pattern {
	var prefix []byte
	var steps []step
	for len(pattern) > 0 {
		var s step
		b := pattern[0]
		pattern = pattern[1:]
		switch b {
		case '*':
			s.star = true
		case '?':
			s.invert()
		case '[':
			s, pattern = parseSet(pattern)
		default:
			if b == '\\' && pattern != "" {
				b, pattern = pattern[0], pattern[1:]
			}
			if len(steps) == 0 {
				prefix = append(prefix, b)
				continue
			}
			s.add(b)
		}
		steps = append(steps, s)
	}
	return Pattern{string(prefix), steps}
}

// parseSet reads what follows a '['. As in Redis, a set that is never closed
// runs to the end of the pattern, and a range may be given backwards.
func parseSet(pattern string) (s step, rest string) {
	pattern, negated := strings.CutPrefix(pattern, "^")
	for pattern != "" && pattern[0] != ']' {
		switch {
		case pattern[0] == '\\' && len(pattern) >= 2:
			s.add(pattern[1])
			pattern = pattern[2:]
		case len(pattern) >= 3 && pattern[1] == '-':
			for b := int(min(pattern[0], pattern[2])); b <= int(max(pattern[0], pattern[2])); b++ {
				s.add(byte(b))
			}
			pattern = pattern[3:]
		default:
			s.add(pattern[0])
			pattern = pattern[1:]
		}
	}
	if negated {
		s.invert()
	}
	return s, strings.TrimPrefix(pattern, "]")
}

// Match reports whether the whole name matches, in time bounded by the product
// of the two lengths.
func (p *Pattern) Match(name string) bool {
	name, ok := strings.CutPrefix(name, p.prefix)
	if !ok {
		return false
	}
	// On a mismatch only the latest star needs to take one more byte.
	star, resume := -1, 0
	for i, at := 0, 0; i < len(p.steps) || at < len(name); {
		switch {
		case i < len(p.steps) && p.steps[i].star:
			if i == len(p.steps)-1 {
				return true
			}
			star, resume = i, at
			i++
		case i < len(p.steps) && at < len(name) && p.steps[i].has(name[at]):
			i, at = i+1, at+1
		case star >= 0 && resume < len(name):
			resume++
			i, at = star+1, resume
		default:
			return false
		}
	}
	return true
}

var allButStars = strings.NewReplacer(`\`, `\\`, `?`, `\?`, `[`, `\[`)

// OnlyStars returns the pattern in which all of text but its stars stands for itself.
func OnlyStars(text string) string { return allButStars.Replace(text) }
