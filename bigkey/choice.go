package bigkey

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/heatsink/heatsink/internal/glob"
)

// Thresholds say which keys are big: those that reach either.
type Thresholds struct {
	// MinSize is in bytes of the server's memory, as MEMORY USAGE counts them.
	MinSize int64 `json:"min_size"`
	// MinElements is the length of a collection.
	MinElements int64 `json:"min_elements"`
}

func (t Thresholds) withDefaults() (Thresholds, error) {
	if t.MinSize < 0 || t.MinElements < 0 {
		return t, errors.New("bigkey: MinSize or MinElements is negative")
	}
	return Thresholds{cmp.Or(t.MinSize, DefaultMinSize), cmp.Or(t.MinElements, DefaultMinElements)}, nil
}

const maxKeepPatterns = 10_000

func checkGlobs(pattern string, keep []string) error {
	tooLong := func(pattern string) bool { return len(pattern) > glob.MaxBytes }
	switch {
	case len(keep) > maxKeepPatterns:
		return fmt.Errorf("bigkey: there are over %d patterns to keep", maxKeepPatterns)
	case tooLong(pattern) || slices.ContainsFunc(keep, tooLong):
		return fmt.Errorf("bigkey: a pattern is over %d bytes", glob.MaxBytes)
	}
	return nil
}

// matcher returns a function that reports whether a name matches any of the Redis globs.
func matcher(patterns ...string) func(name string) bool {
	compiled := make([]glob.Pattern, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = glob.Compile(pattern)
	}
	return func(name string) bool {
		for i := range compiled {
			if compiled[i].Match(name) {
				return true
			}
		}
		return false
	}
}

// filter returns a function that reports whether a key is in the database and
// matches the glob, of which either may be left out.
func filter(onlyDB *int, pattern string) func(db int, name string) bool {
	matches := matcher(cmp.Or(pattern, "*"))
	return func(db int, name string) bool { return (onlyDB == nil || db == *onlyDB) && matches(name) }
}
