package obey

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/bulk"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/topology"
)

// receiptScript scores ARGV[1] by the server's seconds. It keeps the latest
// ARGV[3] receipts, for ARGV[2] seconds.
var receiptScript = redis.NewScript(`
local now = redis.call('TIME')[1]
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1 - ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[2] * 1000)`)

// receipts tells hotkeyscan that the process runs, and what it has taken.
type receipts struct {
	Config
	news   chan fleetdata.Receipt // holds the latest
	latest fleetdata.Receipt      // belongs to give
}

func newReceipts(cfg Config) *receipts {
	r := &receipts{Config: cfg, news: make(chan fleetdata.Receipt, 1)}
	r.latest.Process = strconv.FormatUint(rand.Uint64(), 36)
	r.give(0, fleetdata.Taken)
	return r
}

// give does not wait. Calls must not overlap.
func (r *receipts) give(serial int64, outcome fleetdata.Outcome) {
	if r.latest.Serial == serial && r.latest.Outcome == outcome {
		return
	}
	r.latest.Number, r.latest.Serial, r.latest.Outcome = r.latest.Number+1, serial, outcome
	select {
	case <-r.news:
	default:
	}
	r.news <- r.latest
}

func (r *receipts) run(ctx context.Context) {
	receipt, home := <-r.news, rand.IntN(fleetdata.Partitions)
	for failures := 0; ; {
		// The jitter spreads out processes that took a bulletin in the same moment.
		pause := fleetdata.ReceiptInterval - rand.N(time.Second)
		sent := make(chan error, 1)
		go func(receipt fleetdata.Receipt, home int) { sent <- r.send(ctx, receipt, home) }(receipt, home)
		var err error
		select {
		case err = <-sent:
		case <-time.After(pollInterval):
			err = context.DeadlineExceeded
		}
		switch {
		case err == nil:
			failures = 0
		case redis.IsReadOnlyError(err): // go-redis drops a connection for each such answer
			pause = 30 * fleetdata.ReceiptInterval
		default:
			home = (home + stride) % fleetdata.Partitions
			if failures++; failures <= 2 {
				pause = 0
			}
		}
		select {
		case receipt = <-r.news:
			failures = 0
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// send writes to each shard of a Ring. Those know nothing of each other, so only
// this can tell hotkeyscan that the server which it was given is one of several.
func (r *receipts) send(ctx context.Context, receipt fleetdata.Receipt, home int) error {
	keys := []string{fleetdata.Key(r.Fleet, home, fleetdata.Receipts)}
	if ring, ok := r.Site.Topology.Client().(*redis.Ring); ok {
		byShard := map[*redis.Client]string{}
		for i := range fleetdata.Partitions {
			key := fleetdata.Key(r.Fleet, (home+i)%fleetdata.Partitions, fleetdata.Receipts)
			shard, err := topology.NodeOf(ctx, ring, key)
			if err != nil {
				return err
			}
			byShard[shard] = key
		}
		keys, receipt.RingShards = slices.Collect(maps.Values(byShard)), len(byShard)
	}
	scripts := bulk.Scripter(func(ctx context.Context, cmd *redis.Cmd) { cmd.SetErr(r.Site.Send(ctx, cmd)) })
	errs := make([]error, len(keys))
	var sending sync.WaitGroup
	for i := range keys {
		sending.Go(func() {
			errs[i] = receiptScript.Run(ctx, scripts, keys[i:i+1], receipt.String(), fleetdata.ReceiptLife.Seconds(), fleetdata.MaxReceipts).Err()
		})
	}
	sending.Wait()
	return errors.Join(errs...)
}
