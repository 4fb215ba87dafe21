package reply

import (
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"
)

func same[V any](v V) V { return v }

func cloneTree(tree any) any {
	switch v := tree.(type) {
	case []any:
		return cloneBranches(v)
	case map[any]any:
		clone := maps.Clone(v)
		for key, branch := range v {
			if !isLeaf(branch) {
				clone[key] = cloneTree(branch)
			}
		}
		return clone
	}
	return tree
}

func cloneBranches(branches []any) []any {
	clone := slices.Clone(branches)
	for i, branch := range clone {
		if !isLeaf(branch) {
			clone[i] = cloneTree(branch)
		}
	}
	return clone
}

func isLeaf(v any) bool {
	switch v.(type) {
	case string, nil, int64, float64, bool:
		return true
	}
	return false
}

// isPlain reports whether a tree holds only what cloneTree and CBOR keep. An error
// or a big integer in a list is neither.
func isPlain(tree any) bool {
	switch v := tree.(type) {
	case []any:
		return plainBranches(v)
	case map[any]any:
		for key, branch := range v {
			if !isLeaf(key) || !isPlain(branch) {
				return false
			}
		}
		return true
	}
	return isLeaf(tree)
}

func plainBranches(branches []any) bool {
	return !slices.ContainsFunc(branches, func(branch any) bool { return !isPlain(branch) })
}

func plainFields(fields map[string]any) bool {
	for _, branch := range fields {
		if !isPlain(branch) {
			return false
		}
	}
	return true
}

func cloneFields(fields map[string]any) map[string]any {
	clone := maps.Clone(fields)
	for name, branch := range fields {
		if !isLeaf(branch) {
			clone[name] = cloneTree(branch)
		}
	}
	return clone
}

// each clones a slice whose elements need a clone of their own.
func each[V any](clone func(V) V) func([]V) []V {
	return func(elements []V) []V {
		elements = slices.Clone(elements)
		for i := range elements {
			elements[i] = clone(elements[i])
		}
		return elements
	}
}

func clonePointer[V any](p *V) *V {
	if p == nil {
		return nil
	}
	return new(*p)
}

var cloneMessages = each(func(m redis.XMessage) redis.XMessage {
	m.Values = cloneFields(m.Values)
	return m
})

func cloneStream(s redis.XStream) redis.XStream {
	s.Messages = cloneMessages(s.Messages)
	return s
}

func cloneMatch(m *redis.LCSMatch) *redis.LCSMatch {
	if m = clonePointer(m); m != nil {
		m.Matches = slices.Clone(m.Matches)
	}
	return m
}

func cloneAttrib(a redis.VectorAttrib) redis.VectorAttrib {
	a.Attribs = clonePointer(a.Attribs)
	return a
}

func cloneScoreAttrib(a redis.VectorScoreAttrib) redis.VectorScoreAttrib {
	a.Attribs = clonePointer(a.Attribs)
	return a
}

func cloneSample(s redis.TSTimestampValue) redis.TSTimestampValue {
	s.Values = slices.Clone(s.Values)
	return s
}

func cloneRow(r redis.TSNRangePivotRow) redis.TSNRangePivotRow {
	r.Values = slices.Clone(r.Values)
	return r
}
