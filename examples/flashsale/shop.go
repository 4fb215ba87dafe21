package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
)

const (
	itemCount = 2000
	viralItem = 42
	shoppers  = 8
	// Keys expire too, in case the demo is killed before it can remove them.
	keyLife = time.Hour
)

// crowd is requests a second, by what they ask for.
type crowd struct{ browsing, viral, banner, buying int }

var (
	sale = []crowd{
		{browsing: 1000}, {browsing: 1000}, {browsing: 1000, viral: 60}, {browsing: 1000, viral: 2000},
		{browsing: 1000, viral: 10_000}, {browsing: 1000, viral: 20_000}, {browsing: 1000, viral: 20_000},
	}
	// afterwards adds keys that no rule covers, for the live page to explain.
	afterwards = crowd{browsing: 1000, viral: 20_000, banner: 800, buying: 400}
)

type shop struct{ prefix string }

func (s shop) item(n int) string { return fmt.Sprintf("%sitem:%d", s.prefix, n) }
func (s shop) banner() string    { return s.prefix + "banner:home" }
func (s shop) stock() string     { return s.prefix + "stock:42" }

func (s shop) keys() []string {
	keys := []string{s.banner(), s.stock()}
	for n := range itemCount {
		keys = append(keys, s.item(n))
	}
	return keys
}

func (s shop) open(ctx context.Context, rdb *redis.Client) error {
	pipe := rdb.Pipeline()
	for _, key := range s.keys() {
		pipe.Set(ctx, key, strings.Repeat("x", 256), keyLife)
	}
	pipe.Set(ctx, s.stock(), 1_000_000_000, keyLife)
	_, err := pipe.Exec(ctx)
	return err
}

func (s shop) close(ctx context.Context, rdb *redis.Client) error {
	return rdb.Unlink(ctx, s.keys()...).Err()
}

// trade sends the crowd's requests for d, as far as Redis keeps up, and returns their number.
func (s shop) trade(ctx context.Context, rdb *redis.Client, c crowd, d time.Duration) (int64, error) {
	rate, start := c.browsing+c.viral+c.banner+c.buying, time.Now()
	var sent atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range shoppers {
		group.Go(func() error {
			for time.Since(start) < d && ctx.Err() == nil {
				if float64(sent.Load()) >= time.Since(start).Seconds()*float64(rate) {
					time.Sleep(time.Millisecond)
					continue
				}
				sent.Add(1)
				if err := s.request(ctx, rdb, c, rand.IntN(rate)); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return sent.Load(), err
}

func (s shop) request(ctx context.Context, rdb *redis.Client, c crowd, lot int) error {
	switch {
	case lot < c.viral:
		return rdb.Get(ctx, s.item(viralItem)).Err()
	case lot < c.viral+c.banner:
		return rdb.Get(ctx, s.banner()).Err()
	case lot < c.viral+c.banner+c.buying:
		return rdb.Decr(ctx, s.stock()).Err()
	}
	return rdb.Get(ctx, s.item(rand.IntN(itemCount))).Err()
}
