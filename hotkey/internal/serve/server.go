package serve

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/cache"
	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/fleet"
	"github.com/heatsink/heatsink/hotkey/internal/origin"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/rules"
)

// Parts are what a Server works with.
type Parts struct {
	Site    *attach.Site
	Cache   *cache.Cache
	Origins *origin.Nodes
	Fleet   *fleet.Member // may be nil
}

// Server is the attach.Handler of the client. It is safe for concurrent use.
type Server struct {
	counter
	keys
	sharded, batchAll bool
	readsReplicas     bool
}

// New returns a Server with a detector of its own.
func New(p Parts, detection detect.Config, set *rules.Set, batchAll bool, watcher Watcher) *Server {
	s := &Server{sharded: p.Site.Topology.Sharded(), batchAll: batchAll}
	if cluster, ok := p.Site.Topology.Client().(*redis.ClusterClient); ok {
		s.readsReplicas = cluster.Options().ReadOnly
	}
	s.keys = keys{counter: &s.counter, site: p.Site, cache: p.Cache, origins: p.Origins, watcher: watcher}
	s.fleet, s.Detector = p.Fleet, detect.New(detection, set, &s.keys)
	return s
}

// Process implements attach.Handler.
func (s *Server) Process(c *attach.Chain[redis.ProcessHook]) redis.ProcessHook {
	return (&chain{s, c}).process
}

// Pipeline implements attach.Handler.
func (s *Server) Pipeline(c *attach.Chain[redis.ProcessPipelineHook]) redis.ProcessPipelineHook {
	return (&pipelineChain{s, c}).process
}

// Get is the client's Get, past its hooks. It does not allocate for a hit.
func (s *Server) Get(ctx context.Context, key string) (string, error) {
	if rec, _ := s.Detector.Find(key); s.site.Mode() == attach.Serving {
		if hit := hitForGet(ctx, rec); hit != nil {
			return hit.Text(), hit.Err()
		}
	}
	own := s.site.Own()
	if own == nil {
		return s.site.Topology.Client().Get(ctx, key).Result()
	}
	cmd := redis.NewStringCmd(ctx, "get", key)
	err := (&chain{s, own}).get(ctx, cmd, key)
	return cmd.Val(), err
}

// hitForGet is decide for the commonest case, a GET that finds a fresh entry.
// rec may be nil.
func hitForGet(ctx context.Context, rec *record) *reply.Reply {
	k := rec.IfHot()
	if k == nil {
		return nil
	}
	read := k.State.cache.Get()
	if read == nil {
		return nil
	}
	hit := read.Fresh(clock.Now())
	if hit == nil || !servable(ctx) {
		return nil
	}
	k.Hits.Add(1, hit.Size.Bytes)
	return hit
}
