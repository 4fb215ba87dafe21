package deployment

import (
	"fmt"
	"slices"
)

// Identity returns the ids of each key space: one for each master of a
// Sentinel, and otherwise just one, named "".
func (m *Map) Identity() map[string][]string {
	ids := map[string][]string{}
	for _, s := range m.Shards {
		ids[s.Master] = append(ids[s.Master], s.IDs...)
	}
	return ids
}

// SharesID reports whether two lists of ids are of the same key space.
func SharesID(a, b []string) bool {
	return slices.ContainsFunc(a, func(id string) bool { return slices.Contains(b, id) })
}

// Verify returns an error if c is not to a node of the shard's deployment. An
// address can pass to another server, and one that a server names may mean
// something else on our side of a tunnel or NAT. Where no ids are known, it
// takes the address on trust.
func (m *Map) Verify(shard Shard, c *Conn) error {
	want, found := m.Identity()[shard.Master], []Shard(nil)
	var err error
	switch {
	case m.Kind == Sentinel:
		want = withoutEmpty(shard.runIDs[c.Addr])
		if found, err = standaloneShard(c); err == nil && len(found[0].IDs) == 0 {
			return nil // the Sentinel may use INFO, and we may not
		}
	case len(want) == 0:
	case c.Kind == Cluster && m.Kind == Cluster:
		found, err = ClusterShards(c)
	default:
		found, err = standaloneShard(c)
	}
	switch {
	case err != nil:
		return err
	case len(want) == 0, slices.ContainsFunc(found, func(s Shard) bool { return SharesID(s.IDs, want) }):
		return nil
	}
	return fmt.Errorf("%s leads to another server from here, or is no longer the server that it was at the start", c.Addr)
}
