package heat

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/heatsink/heatsink/cmd/hotkeyscan/internal/monitor"
	"github.com/heatsink/heatsink/sketch"
)

// leaders keeps a tally for each of the names that a sketch finds most frequent,
// and for all names since the last prune.
type leaders struct {
	sketch  *sketch.Sketch
	tallies map[string]*tally
}

type tally struct {
	name              string
	sampled           int
	weight, writes    float64
	commands, clients map[string]float64
}

func newLeaders() leaders {
	s, err := sketch.New(sketch.Config{K: 2 * MaxTop})
	if err != nil {
		panic(err) // the Config is constant
	}
	return leaders{s, map[string]*tally{}}
}

func (l leaders) count(name string, weight float64, times int) *tally {
	l.sketch.Add(name, uint32(times))
	t := l.tallies[name]
	if t == nil {
		t = &tally{name: name}
		l.tallies[name] = t
	}
	t.sampled, t.weight = t.sampled+times, t.weight+weight
	return t
}

func (l leaders) prune() {
	leading := map[string]bool{}
	for _, item := range l.sketch.Top() {
		leading[item.Key] = true
	}
	maps.DeleteFunc(l.tallies, func(name string, _ *tally) bool { return !leading[name] })
}

// ranked returns the tallies that are more than chance, heaviest first.
func (l leaders) ranked() []*tally {
	all := slices.DeleteFunc(slices.Collect(maps.Values(l.tallies)), func(t *tally) bool { return t.sampled < minSampled })
	slices.SortFunc(all, func(a, b *tally) int { return cmp.Or(cmp.Compare(b.weight, a.weight), strings.Compare(a.name, b.name)) })
	return all
}

func (t *tally) note(r monitor.Request, weight float64) {
	if t.commands == nil {
		t.commands, t.clients = map[string]float64{}, map[string]float64{}
	}
	if r.Write {
		t.writes += weight
	}
	t.commands[r.Command] += weight
	if len(t.clients) < maxClients || t.clients[r.Client] > 0 {
		t.clients[r.Client] += weight
	}
}
