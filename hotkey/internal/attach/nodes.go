package attach

import (
	"maps"
	"slices"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/topology"
)

// adoptNodes puts the hook on each node client of a ClusterClient or Ring, whose
// own hooks see nothing of Watch, ForEachMaster and full-duplex autopipelines.
func (s *Site) adoptNodes() {
	if s.Topology.Sharded() {
		s.Topology.OnEveryNode(func(node *redis.Client) {
			if s.ctx.Err() == nil {
				s.postOf(node)
			}
		})
		go s.Topology.Load(s.ctx)
	}
}

// postOf may run under a lock of go-redis.
func (s *Site) postOf(node *redis.Client) *post {
	if !s.Topology.Sharded() {
		return s.root
	}
	id := weak.Make(node)
	s.nodesMu.RLock()
	p := s.nodes[id]
	s.nodesMu.RUnlock()
	if p != nil {
		return p
	}
	s.nodesMu.Lock()
	defer s.nodesMu.Unlock()
	if p = s.nodes[id]; p != nil {
		return p
	}
	if topology.HasBuiltInCache(node) {
		s.Halt(builtInCache)
	}
	p = &post{site: s, handler: s.owner.Node, options: node.Options(), client: func() redis.UniversalClient {
		if node := id.Value(); node != nil {
			return node
		}
		return nil
	}}
	p.addSeat(node, nil)
	maps.DeleteFunc(s.nodes, func(id weak.Pointer[redis.Client], _ *post) bool { return id.Value() == nil })
	s.nodes[id] = p
	return p
}

func (s *Site) nodePosts() []*post {
	s.nodesMu.RLock()
	defer s.nodesMu.RUnlock()
	return slices.Collect(maps.Values(s.nodes))
}

// CountCommands notes commands that go to the chain's node.
func (c *Chain[F]) CountCommands(n int) { c.seat.commands.Add(n, 0) }

// NodeCommands returns the commands so far for each address of a sharded client.
func (s *Site) NodeCommands() map[string]int64 {
	commands := map[string]int64{}
	for _, p := range s.nodePosts() {
		commands[p.options.Addr] += p.commands.Events()
	}
	return commands
}
