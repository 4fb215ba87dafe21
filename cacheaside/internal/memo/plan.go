package memo

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"
)

// referenceBytes is roughly what the plan spends on one reference.
const referenceBytes = 128

// A detacher gives a shallow copy of the value that it was planned for memory of
// its own. It is nil where the shallow copy will do.
type detacher func(shallow reflect.Value)

// planner walks values. It gives up on what it cannot copy faithfully.
type planner struct {
	budget int // bytes left; negative once it has given up, which also ends cycles
	spans  []span
}

type span struct{ start, end uintptr }

var timeType = reflect.TypeFor[time.Time]()

// sharesNothing reports whether the plans hold: a copy would part references that meet.
func (p *planner) sharesNothing() bool {
	slices.SortFunc(p.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(p.spans); i++ {
		if p.spans[i].start < p.spans[i-1].end {
			return false
		}
	}
	return p.budget >= 0
}

// noteReference notes that v points at that many bytes, and reports whether to go on.
func (p *planner) noteReference(v reflect.Value, bytes int) bool {
	p.spans = append(p.spans, span{v.Pointer(), v.Pointer() + uintptr(bytes)})
	p.budget -= bytes + referenceBytes
	return p.budget >= 0
}

func (p *planner) plan(v reflect.Value) detacher {
	switch v.Kind() {
	case reflect.String:
		p.budget -= v.Len()
	case reflect.Struct:
		if v.Type() != timeType { // its Location never changes
			return p.planParts(v, v.NumField(), reflect.Value.Field)
		}
	case reflect.Array:
		return p.planParts(v, v.Len(), reflect.Value.Index)
	case reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface, reflect.Chan, reflect.Func, reflect.UnsafePointer:
		if !v.IsNil() {
			return p.planReference(v)
		}
	}
	return nil
}

func (p *planner) planReference(v reflect.Value) detacher {
	if p.budget >= 0 && v.CanInterface() { // an unexported field cannot be set
		switch v.Kind() {
		case reflect.Slice:
			return p.planSlice(v)
		case reflect.Map:
			return p.planMap(v)
		case reflect.Pointer:
			return p.planPointer(v)
		case reflect.Interface:
			return p.planInterface(v.Elem())
		}
	}
	p.budget = -1
	return nil
}

func (p *planner) planParts(v reflect.Value, n int, part func(reflect.Value, int) reflect.Value) detacher {
	type step struct {
		index  int
		detach detacher
	}
	var steps []step
	for i := range n {
		if detach := p.plan(part(v, i)); detach != nil {
			steps = append(steps, step{i, detach})
		}
	}
	if steps == nil {
		return nil
	}
	return func(shallow reflect.Value) {
		for _, s := range steps {
			s.detach(part(shallow, s.index))
		}
	}
}

func (p *planner) planSlice(v reflect.Value) detacher {
	if v.Cap() == 0 || !p.noteReference(v, v.Cap()*int(v.Type().Elem().Size())) {
		return nil
	}
	n := v.Len()
	elements := p.planParts(v, n, reflect.Value.Index)
	return func(shallow reflect.Value) {
		shallow.SetZero()
		shallow.Grow(max(n, 1))
		shallow.SetLen(n)
		reflect.Copy(shallow, v)
		if elements != nil {
			elements(shallow)
		}
	}
}

func (p *planner) planPointer(v reflect.Value) detacher {
	if !p.noteReference(v, int(v.Type().Elem().Size())) {
		return nil
	}
	target := v.Elem()
	detach := p.plan(target)
	return func(shallow reflect.Value) { shallow.Set(copyOf(target, detach).Addr()) }
}

func (p *planner) planInterface(content reflect.Value) detacher {
	p.budget -= int(content.Type().Size())
	detach := p.plan(content)
	if detach == nil {
		return nil
	}
	return func(shallow reflect.Value) { shallow.Set(copyOf(content, detach)) }
}

func (p *planner) planMap(v reflect.Value) detacher {
	type pair struct {
		key, value reflect.Value
		detach     detacher
	}
	t := v.Type()
	p.budget -= v.Len() * (referenceBytes + int(t.Key().Size()+t.Elem().Size()))
	if !p.noteReference(v, 1) {
		return nil
	}
	var pairs []pair
	for key, value := range v.Seq2() {
		if p.plan(key) != nil {
			p.budget = -1
		}
		pairs = append(pairs, pair{key, value, p.plan(value)})
	}
	if common, ok := v.Interface().(map[string]string); ok {
		return func(shallow reflect.Value) { shallow.Set(reflect.ValueOf(maps.Clone(common))) }
	}
	return func(shallow reflect.Value) {
		shallow.Set(reflect.MakeMapWithSize(t, len(pairs)))
		for _, e := range pairs {
			if e.detach != nil {
				e.value = copyOf(e.value, e.detach)
			}
			shallow.SetMapIndex(e.key, e.value)
		}
	}
}

func copyOf(v reflect.Value, detach detacher) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	if detach != nil {
		detach(clone)
	}
	return clone
}
