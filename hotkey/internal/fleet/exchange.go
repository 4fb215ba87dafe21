package fleet

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/bulk"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
)

const (
	reportInterval = 100 * time.Millisecond
	pollInterval   = 250 * time.Millisecond

	listCount = 8 // on a sharded client
	// These bound the commands that pile up for a key of ours on a hung shard. A
	// list hears from every partition.
	maxReportsInFlight = 4
	maxListInFlight    = 2 * int32(fleetdata.Partitions)
	// maxScriptKeys keeps one script under a millisecond or so.
	maxScriptKeys = 256
)

// exchange is a Member's traffic with Redis.
type exchange struct {
	*Member
	ctx        context.Context
	send       redis.ProcessHook
	scripts    redis.Scripter
	partitions []*target
	lists      []*target
	reading    atomic.Pointer[cursor]
}

// target is a partition or a list.
type target struct {
	keys     []string
	inFlight atomic.Int32
}

// cursor is a place in a list. Its poll is in flight while busy is set.
type cursor struct {
	list    int
	busy    atomic.Bool
	after   float64
	heardAt time.Duration
}

// Run reports and polls through send until ctx ends. Commands in flight then
// end by themselves.
func (m *Member) Run(ctx context.Context, send redis.ProcessHook) {
	x := &exchange{Member: m, ctx: ctx, send: send}
	x.scripts = bulk.Scripter(func(ctx context.Context, cmd *redis.Cmd) { cmd.SetErr(send(ctx, cmd)) })
	for i := range fleetdata.Partitions {
		x.partitions = append(x.partitions, &target{keys: []string{fleetdata.Key(m.cfg.Name, i, fleetdata.Levels), fleetdata.Key(m.cfg.Name, i, fleetdata.Announced)}})
		if i%(fleetdata.Partitions/listCount) == 0 {
			x.lists = append(x.lists, &target{keys: []string{fleetdata.Key(m.cfg.Name, i, fleetdata.List)}})
		}
		if !m.cfg.Sharded {
			break
		}
	}
	x.reading.Store(&cursor{list: rand.IntN(len(x.lists))})

	reports, polls := time.NewTicker(reportInterval), time.NewTicker(pollInterval)
	defer reports.Stop()
	defer polls.Stop()
	for x.poll(); ; {
		select {
		case <-reports.C:
			x.report()
		case <-polls.C:
			x.poll()
		case <-ctx.Done():
			return
		}
	}
}

// apart runs a command on a goroutine of its own, so that a hung shard holds up
// no other.
func (x *exchange) apart(t *target, limit int32, do func() error) {
	if t.inFlight.Add(1) > limit {
		t.inFlight.Add(-1)
		x.fail()
		return
	}
	go func() {
		defer t.inFlight.Add(-1)
		if do() != nil {
			x.fail()
		}
	}()
}

func (x *exchange) report() {
	shares := make([][]any, len(x.partitions))
	for key, requests := range x.drain(clock.Now()) {
		i := crc32.ChecksumIEEE([]byte(key)) % uint32(len(shares))
		shares[i] = append(shares[i], key, requests)
	}
	for i, pairs := range shares {
		if len(pairs) > 0 {
			x.apart(x.partitions[i], maxReportsInFlight, func() error { return x.count(x.partitions[i], pairs) })
		}
	}
}

func (x *exchange) count(partition *target, all []any) error {
	var news []any
	defer func() { x.announce(news) }()
	for pairs := range slices.Chunk(all, 2*maxScriptKeys) {
		hot, err := countScript.Run(x.ctx, x.scripts, partition.keys, append([]any{hotShare * x.cfg.Threshold}, pairs...)...).Int64Slice()
		if err != nil {
			return err
		}
		for found := range slices.Chunk(hot, 3) {
			key, rate, due := pairs[2*found[0]].(string), found[1], found[2] == 1
			x.learn(key, float64(rate))
			if due {
				news = append(news, fmt.Sprintf("%d:%s", rate, key))
			}
		}
	}
	return nil
}

func (x *exchange) announce(news []any) {
	if len(news) == 0 {
		return
	}
	for _, list := range x.lists {
		x.apart(list, maxListInFlight, func() error { return announceScript.Run(x.ctx, x.scripts, list.keys, news...).Err() })
	}
}

// poll moves on to the next list when one fails or hangs.
func (x *exchange) poll() {
	c := x.reading.Load()
	if c.busy.Swap(true) {
		c = &cursor{list: (c.list + 1) % len(x.lists)}
		c.busy.Store(true)
		x.reading.Store(c)
	}
	x.apart(x.lists[c.list], maxListInFlight, func() error {
		err := x.read(c)
		c.busy.Store(err != nil)
		return err
	})
}

func (x *exchange) read(c *cursor) error {
	now := clock.Now()
	if now-c.heardAt > hold {
		c.after = 0 // the list has expired, and its successor may have another clock
	}
	after := "(" + strconv.FormatFloat(c.after, 'f', -1, 64)
	cmd := redis.NewZSliceCmd(x.ctx, "zrangebyscore", x.lists[c.list].keys[0], after, "+inf", "withscores", "limit", 0, maxKeys)
	if err := x.send(x.ctx, cmd); err != nil {
		return err
	}
	x.polledAt.Store(int64(now))
	for _, news := range cmd.Val() {
		c.after, c.heardAt = news.Score, now
		member, _ := news.Member.(string)
		digits, key, found := strings.Cut(member, ":")
		if rate, err := strconv.ParseUint(digits, 10, 63); found && err == nil {
			x.learn(key, math.Max(float64(rate), 1))
		}
	}
	return nil
}
