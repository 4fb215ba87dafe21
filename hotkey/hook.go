package hotkey

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/copies"
	"github.com/heatsink/heatsink/hotkey/internal/fleet"
	"github.com/heatsink/heatsink/hotkey/internal/tracking"
	"github.com/heatsink/heatsink/internal/topology"
	"github.com/heatsink/heatsink/localcache"
)

// Hook is a redis.Hook for the one client that it was made for. All its methods
// are safe for concurrent use.
type Hook struct {
	mode     atomic.Int32
	detector *detector
	fleet    *fleet.Member                            // nil without Config.Fleet
	cache    atomic.Pointer[localcache.Cache[cached]] // nil until a rule needs it

	cfg      Config
	client   redis.UniversalClient
	topology *topology.Topology
	tracker  *tracking.Tracker
	copies   *copies.Store
	notices  chan *notice // nil if nobody listens

	// ctx carries the hook's own commands, and ends with Close.
	ctx   context.Context
	stop  context.CancelFunc
	loops sync.WaitGroup

	attachment
	stats        stats
	variantBytes atomic.Int64

	// Each of these stays set.
	everStale atomic.Bool // some rule has had MaxStale, so writes must invalidate
	panicked  atomic.Bool

	onReplica atomic.Bool // the client's one server is no primary

	rulesMu sync.Mutex // orders SetRules and Close

	mu          sync.Mutex // orders changes of mode; nothing is locked under it
	observeOnly bool
	halt        *halt
	nodes       []*nodeHook

	tallyMu    sync.Mutex
	talliedAt  time.Duration
	lastCooled []cooledKey

	retiredMu sync.Mutex
	retired   []*hotKey // cooled, with their memory not yet released
}

// New returns a Hook for rdb, which must be a *redis.Client (failover clients
// are), *redis.ClusterClient or *redis.Ring. Add it with rdb.AddHook, after all
// other hooks, and Close it when done. New does not use the network.
func New(rdb redis.UniversalClient, cfg Config) (*Hook, error) {
	h := &Hook{client: rdb}
	if err := h.init(cfg); err != nil {
		return nil, fmt.Errorf("hotkey: %w", err)
	}
	h.loops.Go(h.maintain)
	h.loops.Go(h.followTopology)
	if h.notices != nil {
		go h.deliver()
	}
	if h.fleet != nil {
		h.loops.Go(h.joinFleet)
	}
	if h.topology.BuiltInCache() {
		h.stopServing(builtInCache)
	}
	return h, nil
}

func (h *Hook) init(cfg Config) (err error) {
	if h.cfg, err = cfg.withDefaults(); err != nil {
		return err
	}
	if h.topology, err = topology.New(h.client); err != nil {
		return err
	}
	rules, err := compileRules(cfg.Rules, &h.cfg, h.topology.Sharded())
	if err != nil {
		return err
	}
	if h.detector, err = newDetector(&h.cfg, rules, h); err != nil {
		return err
	}
	if err = h.prepareFor(rules); err != nil {
		return err
	}
	h.ctx, h.stop = context.WithCancel(h.marked(context.Background(), nil))
	h.observeOnly = cfg.ObserveOnly
	h.probeDue.Store(true)
	h.tracker = tracking.New(tracking.Events{StateChanged: h.linkChanged, Moved: func() { h.topology.Reload(h.ctx) }})
	h.copies = copies.New(h.ctx, h.topology)
	if cfg.OnEvent != nil || cfg.Logger != nil {
		h.notices = make(chan *notice, 2*h.cfg.MaxKeys+64)
	}
	if f := h.cfg.Fleet; f != nil {
		h.fleet = fleet.New(fleet.Config{Name: f.Name, Threshold: f.Threshold, Sharded: h.topology.Sharded(), Hot: h.fleetHot})
	}
	return nil
}

// prepareFor comes before the rules take effect.
func (h *Hook) prepareFor(rules *ruleSet) error {
	if rules.stale {
		h.everStale.Store(true)
	}
	if !rules.local || h.cache.Load() != nil {
		return nil
	}
	cache, err := localcache.New[cached](h.cfg.CacheBytes, h.cfg.MaxKeys)
	h.cache.Store(cache)
	return err
}

// Close stops the Hook's goroutines and connections and frees its cache. The
// client goes on as if it had no Hook. Close does not wait for an OnEvent call
// or a command in flight; those end by themselves. It always returns nil.
func (h *Hook) Close() error {
	h.rulesMu.Lock()
	defer h.rulesMu.Unlock()
	h.mu.Lock()
	h.stop()
	h.updateMode()
	h.mu.Unlock()
	h.loops.Wait()
	h.tracker.Close()
	h.detector.setRules(ignoreAll(&h.cfg), 0)
	h.releaseRetired()
	if cache := h.cache.Load(); cache != nil {
		cache.Close()
	}
	return nil
}

func ignoreAll(cfg *Config) *ruleSet {
	return &ruleSet{fallback: compileRule(Rule{Ignore: true}, cfg)}
}
