package batch

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// ownConnections is how many connections the hook opens for its own commands.
	ownConnections = 4
	warmTimeout    = 5 * time.Second
	warmPause      = time.Second // after a failure
)

// pool is the connections that go-redis keeps for pipelines. When they are all in
// use, it takes others from the application's single commands.
type pool struct {
	Node
	warming atomic.Bool
	warmAt  atomic.Int64 // the end of a warmPause
}

// state returns the connections that there are, those that are idle, and how
// many batches may have.
func (p *pool) state() (total, idle, size int) {
	stats := p.Stats()
	switch {
	case stats == nil:
		return 0, 0, 1
	case stats.PipelineStats == nil: // the client has only one pool
		return int(stats.TotalConns), int(stats.IdleConns), min(max(p.Options.PoolSize/2, 1), redis.DefaultPipelinePoolSize)
	}
	return int(stats.PipelineStats.TotalConns), int(stats.PipelineStats.IdleConns), cmp.Or(p.Options.PipelinePoolSize, redis.DefaultPipelinePoolSize)
}

// ready reports whether a connection is idle. Of the batches in flight, some may
// not have taken theirs yet, and neither may warm.
func (p *pool) ready(flights int) bool {
	total, idle, size := p.state()
	if p.warming.Load() {
		flights++
	}
	return idle > 0 && flights < min(total, size)
}

// idleForSingles returns how many calls could go alone without a new connection.
func (p *pool) idleForSingles() int {
	if stats := p.Stats(); stats != nil {
		return int(stats.IdleConns)
	}
	return 0
}

func (p *pool) mayDial(flights int) bool {
	total, _, size := p.state()
	return flights == 0 || max(total, flights) < min(size, ownConnections)
}

// warm opens one more connection in the background, if there is room, and then
// calls done. Its handshake gets ctx's values. While a connection is idle, it would
// only take that from a batch.
func (p *pool) warm(ctx context.Context, done func()) {
	if total, idle, size := p.state(); total >= size || idle > 0 || int64(clock.Now()) < p.warmAt.Load() || p.warming.Swap(true) {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), warmTimeout)
		defer cancel()
		hello := redis.NewCmd(ctx, "hello") // which no ACL denies
		if !p.pipeline(ctx, []redis.Cmder{hello}, 0) {
			p.warmAt.Store(int64(clock.Now() + warmPause))
		}
		p.warming.Store(false)
		done()
	}()
}
