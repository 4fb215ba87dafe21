package status

import (
	"slices"
	"strings"

	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/internal/keyname"
)

// A shorter start of an id would find keys by chance.
const minIDDigits = 6

type match int

const (
	unmatched match = iota
	partly
	exactly
)

// filter finds keys by their id, or by a part of their name, raw or as it is shown.
type filter struct {
	text string // in lower case
	id   string // of the key whose whole name the query is
}

func newFilter(query string) filter {
	return filter{strings.ToLower(strings.TrimSpace(query)), keyname.ID(query)}
}

func (f filter) match(s *snapshot) match {
	if f.text == "" {
		return partly
	}
	holds := func(name string) bool { return strings.Contains(strings.ToLower(name), f.text) }
	switch id := detect.ID(s.Name, s.long); {
	case id == f.id || id == f.text:
		return exactly
	case len(f.text) >= minIDDigits && strings.HasPrefix(id, f.text), holds(s.Name), holds(keyname.Text(s.Name)):
		return partly
	}
	return unmatched
}

// apply keeps the order, but puts an exact match first, where no others crowd it out.
func (f filter) apply(keys []snapshot) []snapshot {
	found := keys[:0]
	for _, k := range keys {
		switch f.match(&k) {
		case exactly:
			found = slices.Insert(found, 0, k)
		case partly:
			found = append(found, k)
		case unmatched:
		}
	}
	return found
}
