package attach

import (
	"context"
	"maps"
	"slices"
	"weak"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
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
	p = &post{site: s, handler: s.owner.Node, client: func() redis.UniversalClient {
		if node := id.Value(); node != nil {
			return node
		}
		return nil
	}}
	p.serveNode(node)
	p.addSeat(node, nil)
	maps.DeleteFunc(s.nodes, func(id weak.Pointer[redis.Client], old *post) bool {
		gone := id.Value() == nil
		if gone {
			s.goneBatches += old.queue.Batches()
		}
		return gone
	})
	s.nodes[id] = p
	return p
}

// serveNode gives the post of a single server its queues.
func (p *post) serveNode(client *redis.Client) {
	p.options = client.Options()
	id := weak.Make(client)
	node := batch.Node{
		Options: p.options, Panicked: p.site.notePanic,
		Stats: func() *redis.PoolStats {
			if client := id.Value(); client != nil {
				return client.PoolStats()
			}
			return nil
		},
		Process: func(ctx context.Context, cmd redis.Cmder) error { return p.own.Load().process.Load().Next(ctx, cmd) },
		Pipeline: func(ctx context.Context, cmds []redis.Cmder) error {
			return p.own.Load().pipeline.Load().Next(ctx, cmds)
		},
	}
	p.queue = batch.New(node)
	node.Pipeline = func(_ context.Context, cmds []redis.Cmder) error {
		p.commands.Add(len(cmds), 0)
		return p.site.run(func(ctx context.Context) error { return p.queue.Pipeline(ctx, cmds) })
	}
	p.ownQueue = batch.NewOwn(node)
}

// Queue returns that of the chain's server, or nil if it has none or none yet.
func (c *Chain[F]) Queue() *batch.Queue {
	if c.seat.own.Load() == nil {
		return nil
	}
	return c.seat.queue
}

// serverPosts returns those that have queues.
func (s *Site) serverPosts() []*post {
	if s.root.queue != nil {
		return []*post{s.root}
	}
	return s.nodePosts()
}

// Batches counts the batches of the application's commands.
func (s *Site) Batches() int64 {
	if s.root.queue != nil {
		return s.root.queue.Batches()
	}
	s.nodesMu.RLock()
	defer s.nodesMu.RUnlock()
	n := s.goneBatches
	for _, p := range s.nodes {
		n += p.queue.Batches()
	}
	return n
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
