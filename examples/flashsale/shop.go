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
	inStock   = 3000
	// maxShoppers is how many requests the shop has under way at most.
	maxShoppers = 1000
	// Keys expire too, in case the demo is killed before it can remove them.
	keyLife = time.Hour
)

// crowd is requests a second, by what they ask for.
type crowd struct{ browsing, reading, counting, buying, banner int }

// viral is a crowd in which item 42 is read that many times a second. Each reader
// counts as a view, and one in five tries to buy.
func viral(readers int) crowd {
	return crowd{browsing: 1000, reading: readers, counting: readers, buying: readers / 5}
}

var (
	sale = []crowd{viral(0), viral(0), viral(30), viral(1000), viral(5000), viral(10_000), viral(10_000)}
	// afterwards adds a key that no rule covers, for the live page to explain.
	afterwards = crowd{browsing: 1000, reading: 10_000, counting: 10_000, buying: 2000, banner: 800}
)

var buy = redis.NewScript(`
if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
redis.call('DECR', KEYS[1])
return 1`)

type shop struct {
	prefix       string
	viewed, sold atomic.Int64 // as the shoppers were told
}

func (s *shop) item(n int) string { return fmt.Sprintf("%sitem:%d", s.prefix, n) }
func (s *shop) banner() string    { return s.prefix + "banner:home" }
func (s *shop) stock() string     { return s.prefix + "stock:42" }
func (s *shop) views() string     { return s.prefix + "views:42" }

func (s *shop) keys() []string {
	keys := []string{s.banner(), s.stock(), s.views()}
	for n := range itemCount {
		keys = append(keys, s.item(n))
	}
	return keys
}

// open begins a sale.
func (s *shop) open(ctx context.Context, rdb *redis.Client) error {
	pipe := rdb.Pipeline()
	for _, key := range s.keys() {
		pipe.Set(ctx, key, strings.Repeat("x", 256), keyLife)
	}
	pipe.Set(ctx, s.stock(), inStock, keyLife)
	pipe.Set(ctx, s.views(), 0, keyLife)
	s.viewed.Store(0)
	s.sold.Store(0)
	_, err := pipe.Exec(ctx)
	return err
}

func (s *shop) close(ctx context.Context, rdb *redis.Client) error {
	return rdb.Unlink(ctx, s.keys()...).Err()
}

// books sets what the shoppers were told beside what Redis holds.
func (s *shop) books(ctx context.Context, rdb *redis.Client) (string, error) {
	held, err := rdb.MGet(ctx, s.stock(), s.views()).Result()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d of %d sold, %v left; %d views, %v counted", s.sold.Load(), inStock, held[0], s.viewed.Load(), held[1]), nil
}

// trade sends the crowd's requests for d, as far as Redis keeps up, and returns
// their number. Each has a goroutine of its own, as in a web server.
func (s *shop) trade(ctx context.Context, rdb *redis.Client, c crowd, d time.Duration) (sent int, err error) {
	rate, start := c.browsing+c.reading+c.counting+c.buying+c.banner, time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxShoppers)
	for time.Since(start) < d && ctx.Err() == nil {
		if float64(sent) >= time.Since(start).Seconds()*float64(rate) {
			time.Sleep(time.Millisecond)
			continue
		}
		sent++
		group.Go(func() error { return s.request(ctx, rdb, c, rand.IntN(rate)) })
	}
	return sent, group.Wait()
}

func (s *shop) request(ctx context.Context, rdb *redis.Client, c crowd, lot int) error {
	switch {
	case lot < c.reading:
		return rdb.Get(ctx, s.item(viralItem)).Err()
	case lot < c.reading+c.counting:
		s.viewed.Add(1)
		return rdb.Incr(ctx, s.views()).Err()
	case lot < c.reading+c.counting+c.buying:
		sold, err := buy.Run(ctx, rdb, []string{s.stock()}).Int64()
		s.sold.Add(sold)
		return err
	case lot < c.reading+c.counting+c.buying+c.banner:
		return rdb.Get(ctx, s.banner()).Err()
	}
	return rdb.Get(ctx, s.item(rand.IntN(itemCount))).Err()
}
