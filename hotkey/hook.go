package hotkey

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/attach"
	"github.com/heatsink/heatsink/hotkey/internal/cache"
	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/fleet"
	"github.com/heatsink/heatsink/hotkey/internal/obey"
	"github.com/heatsink/heatsink/hotkey/internal/origin"
	"github.com/heatsink/heatsink/hotkey/internal/serve"
	"github.com/heatsink/heatsink/hotkey/internal/status"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/rules"
	"github.com/heatsink/heatsink/internal/topology"
	"github.com/heatsink/heatsink/window"
)

const maxTickInterval = 100 * time.Millisecond

// Hook is a redis.Hook for the one client that it was made for. All its methods
// are safe for concurrent use.
type Hook struct {
	server   *serve.Server
	parts    serve.Parts
	status   *status.Status
	seat     redis.Hook
	defaults rules.Defaults

	loops sync.WaitGroup

	mu        sync.Mutex // orders changes of rules, and Close
	own       *rules.Set
	published fleetdata.Bulletin
}

// New returns a Hook for rdb, which must be a *redis.Client (failover clients
// are), *redis.ClusterClient or *redis.Ring. Add it with rdb.AddHook, and Close
// it when done. New does not use the network.
func New(rdb redis.UniversalClient, cfg Config) (*Hook, error) {
	h := &Hook{}
	if err := h.start(rdb, cfg); err != nil {
		return nil, fmt.Errorf("hotkey: %w", err)
	}
	return h, nil
}

func (h *Hook) start(rdb redis.UniversalClient, cfg Config) error {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return err
	}
	nodes, err := topology.New(rdb)
	if err != nil {
		return err
	}
	journal := status.NewJournal(cfg.forStatus(), nodes)
	site := attach.New(nodes, journal.Log)
	ctx := site.Context()
	h.defaults = rules.Defaults{Threshold: cfg.Threshold, Window: cfg.Window, Sharded: nodes.Sharded()}
	h.parts = serve.Parts{
		Site: site, Origins: origin.New(site),
		Cache: cache.New(ctx, cache.Config{Bytes: cfg.CacheBytes, MaxKeys: cfg.MaxKeys, Now: clock.Now}),
	}
	if h.own, err = h.prepare(cfg.Rules); err != nil {
		return err
	}
	if f := cfg.Fleet; f != nil {
		h.parts.Fleet = fleet.New(fleet.Config{Name: f.Name, Threshold: f.Threshold, Sharded: nodes.Sharded(),
			Hot: func(key string, rate float64, until time.Duration) {
				h.server.Detector.SetFleetRate(key, rate, until, clock.Now())
			}})
	}
	detection := detect.Config{Window: cfg.Window, ByteThreshold: cfg.ByteThreshold, MaxKeys: cfg.MaxKeys, Reserved: copies.IsCopy}
	h.server = serve.New(h.parts, detection, h.own, cfg.BatchAll, journal)
	h.status = &status.Status{Parts: h.parts, Server: h.server, Journal: journal}
	h.seat = site.Bind(attach.Owner{
		Root: h.server, Node: serve.Node{Server: h.server}, Dialed: h.parts.Origins.Dialed,
		MissedWrites: func() { h.server.InvalidateAll(cache.Topology) },
	})
	site.SetObserveOnly(cfg.ObserveOnly)

	go journal.Deliver(ctx)
	h.loops.Go(func() { clock.Every(ctx, time.Second, h.status.Record) })
	h.loops.Go(func() {
		clock.Every(ctx, min(cfg.Window/window.Buckets, maxTickInterval), func() {
			site.Tick(clock.Now())
			h.server.Tick(clock.Now())
		})
	})
	if h.parts.Fleet != nil {
		go h.joinFleet(ctx, cfg.Fleet) // Close does not wait for it, as another hook could hold it up
	}
	return nil
}

// joinFleet needs the client's own chain, so that the counting goes past the hooks.
func (h *Hook) joinFleet(ctx context.Context, f *Fleet) {
	for h.parts.Site.Own() == nil {
		if clock.Sleep(ctx, 10*time.Millisecond) != nil {
			return
		}
	}
	if f.FollowRules {
		go obey.Run(obey.Config{Fleet: f.Name, Site: h.parts.Site, Apply: h.follow})
	}
	h.parts.Fleet.Run(ctx, h.parts.Site.Send)
}

// DialHook implements redis.Hook.
func (h *Hook) DialHook(next redis.DialHook) redis.DialHook { return h.seat.DialHook(next) }

// ProcessHook implements redis.Hook.
func (h *Hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return h.seat.ProcessHook(next) }

// ProcessPipelineHook implements redis.Hook.
func (h *Hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return h.seat.ProcessPipelineHook(next)
}

// Close stops the Hook's goroutines and connections and frees its cache. The
// client goes on as if it had no Hook. Close does not wait for an OnEvent call
// or a command in flight; those end by themselves. It always returns nil.
func (h *Hook) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.status.Journal.Stop()
	h.parts.Site.Close()
	h.loops.Wait()
	h.parts.Origins.Close()
	h.server.Detector.SetRules(rules.IgnoreAll(), clock.Now())
	h.parts.Cache.Close()
	return nil
}
