package command

import "strings"

// byName is the table in open addressing. Unlike a map, it finds a name in any
// case with one pass over it.
var byName = func() (table [4096]*Spec) {
	for name, spec := range specs {
		i := nameHash(name)
		for table[i%uint(len(table))] != nil {
			i++
		}
		table[i%uint(len(table))] = spec
	}
	return table
}()

const maxNameBytes = 24

func nameHash(name string) (hash uint) {
	for i := range len(name) {
		hash = hash*33 + uint(name[i]|('a'-'A'))
	}
	return hash
}

// Lookup returns the Spec for a command's arguments, name first. A few
// commands have two, as XREAD with and without BLOCK. It never returns nil and
// does not allocate.
func Lookup(args []any) *Spec {
	if len(args) == 0 {
		return unknown
	}
	name := Text(args[0])
	if len(name) > maxNameBytes {
		return unknown
	}
	for i := nameHash(name); ; i++ {
		spec := byName[i%uint(len(byName))]
		if spec == nil {
			return unknown
		}
		// At equal lengths, EqualFold folds only ASCII into an ASCII name.
		if len(spec.Name) == len(name) && (spec.Name == name || strings.EqualFold(spec.Name, name)) {
			if spec.refine != nil {
				return spec.refine(args)
			}
			return spec
		}
	}
}

// Names reports whether a glance at args shows that Lookup would return s. That
// saves a Lookup in a run of like commands.
func (s *Spec) Names(args []any) bool {
	if len(args) == 0 {
		return false
	}
	name, ok := args[0].(string)
	return ok && name == s.Name && s.refine == nil
}
