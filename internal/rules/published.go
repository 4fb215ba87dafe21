package rules

import "fmt"

// published is a rule that comes before a process's own. Whether names are shown
// stays with those, so it has a form for either case.
type published struct {
	shown, hidden *Rule
	fits          bool
}

// Under returns the Set with published rules ahead of its own, and the positions
// of those that do not fit the hook. Their keys stay with the Set's own rules,
// since a later published rule was not meant for them.
func (s *Set) Under(all []Settings, d Defaults) (set *Set, unfit []int) {
	set = new(*s)
	for i, settings := range all {
		shown := compile(settings, d)
		shown.Published, shown.ShowKeys = true, true
		// A pattern can be a key's whole name, and labels reach metrics and logs.
		hidden := *shown
		hidden.ShowKeys, hidden.Label = false, fmt.Sprintf("published[%d]", i)
		p := published{shown, &hidden, settings.check(d.Sharded) == nil}
		if set.published = append(set.published, p); p.fits {
			set.sumUp(shown)
		} else {
			unfit = append(unfit, i)
		}
	}
	return set, unfit
}

// overrule returns the rule for a key to which the Set's own rules give own.
func (s *Set) overrule(own *Rule, key string) *Rule {
	for _, p := range s.published {
		switch {
		case !p.shown.matches(key):
		case !p.fits:
			return own
		case own.ShowKeys:
			return p.shown
		default:
			return p.hidden
		}
	}
	return own
}
