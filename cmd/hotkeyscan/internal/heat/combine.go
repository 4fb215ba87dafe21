package heat

import (
	"cmp"
	"fmt"
	"slices"
)

// combine makes the node's keys, tags and patterns from the sample and from the costs that HOTKEYS found.
func (n *nodeScan) combine(seen *sample, costs []cost) {
	rate := seen.total / n.meter.elapsed().Seconds()
	if n.node.Load != nil {
		rate = n.node.Load.Rate
	} else if seen.lines > 0 {
		n.notes = append(n.notes, "without INFO, rates are scaled by time alone, and are too low on a saturated server")
	}
	if seen.unknown > seen.lines/100 {
		n.notes = append(n.notes, fmt.Sprintf("%d%% of the commands are unknown to this version, so MONITOR cannot tell their keys", 100*seen.unknown/seen.lines))
	}
	n.node.Sampled = seen.lines
	n.keys = append(n.keys, seen.hotKeys(rate)...)
	counted := slices.Contains(n.node.Methods, Monitor)
	for _, c := range costs {
		// HOTKEYS knows no databases, so the cost goes to the busiest key of that name.
		if at := slices.IndexFunc(n.keys, func(k Key) bool { return k.Name == c.Name }); at >= 0 {
			k := &n.keys[at]
			k.Method, k.CPUShare, k.NetShare = HotKeys, c.CPUShare, c.NetShare
		} else if c.notable && n.locate(&c.Key) {
			if !counted {
				c.Share, c.Rough = cmp.Or(min(c.CPUShare, c.NetShare), c.weight()), true
				c.Rate = c.Share * rate
				seen.addGroups([]string{c.Name}, c.Share, minSampled)
				seen.total = 1
			}
			n.keys = append(n.keys, c.Key)
		}
	}
	n.tags = seen.hotTags(rate, n.Top)
	for i := range n.tags {
		n.tags[i].Node = n.node.Addr
	}
	n.patterns = seen.patternRates(rate)
}
