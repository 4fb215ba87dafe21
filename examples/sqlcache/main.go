// Command sqlcache puts cacheaside in front of SQLite, and counts the queries
// that get through.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/heatsink/heatsink/cacheaside"
	"github.com/heatsink/heatsink/examples/internal/demo"
	"github.com/heatsink/heatsink/hotkey"
)

const itemCount = 1000

func main() {
	url := flag.String("u", "", "a Redis `URL`; without one, redis-server is started from the PATH")
	flag.Parse()
	if err := run(context.Background(), *url, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "sqlcache")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	options, stop, err := demo.Server(url)
	if err != nil {
		return err
	}
	defer stop()
	rdb := redis.NewClient(options)
	defer func() { err = errors.Join(err, rdb.Close()) }()

	// The folder's name keeps this run's keys apart from all others on the server.
	db, err := openShop(ctx, filepath.Join(dir, "shop.db"), filepath.Base(dir)+":item:", itemCount)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	hk, err := hotkey.New(rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: db.prefix + "*", MaxStale: time.Second}}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, hk.Close()) }()
	rdb.AddHook(hk)

	filter := &cacheaside.Filter{Key: db.prefix + "filter", Count: itemCount}
	items, err := cacheaside.New(rdb, cacheaside.Config[Item]{TTL: time.Minute, Load: db.load, LoadMany: db.loadMany, Filter: filter})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, items.Close()) }()
	if err := items.BuildFilter(ctx, db.keys(ctx)); err != nil {
		return err
	}
	// The other keys expire by themselves.
	defer func() { err = errors.Join(err, rdb.Del(ctx, filter.Key).Err()) }()

	t := tour{db, items}
	for _, step := range []func(context.Context) (string, error){t.crowd, t.page, t.absent, t.reprice, t.insert} {
		before := db.selects.Load()
		what, err := step(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%-48s SELECTs: %d\n", what, db.selects.Load()-before)
	}
	return nil
}

// tour's steps each say what they saw.
type tour struct {
	db    *shop
	items *cacheaside.Cache[Item]
}

func (t tour) crowd(ctx context.Context) (string, error) {
	var callers errgroup.Group
	for range 1000 {
		callers.Go(func() error {
			_, err := t.items.Get(ctx, t.db.key(1))
			return err
		})
	}
	return "1,000 callers at once on an uncached item", callers.Wait()
}

func (t tour) page(ctx context.Context) (string, error) {
	var keys []string
	for id := 1; id <= 100; id++ {
		keys = append(keys, t.db.key(id))
	}
	found, err := t.items.GetMany(ctx, keys)
	return fmt.Sprintf("a page of %d items", len(found)), err
}

func (t tour) absent(ctx context.Context) (string, error) {
	for id := range 1000 {
		if _, err := t.items.Get(ctx, t.db.key(1_000_000+id)); !errors.Is(err, cacheaside.ErrNotFound) {
			return "", errors.Join(errors.New("an absent item did not give ErrNotFound"), err)
		}
	}
	return "1,000 ids that never existed", nil
}

func (t tour) reprice(ctx context.Context) (string, error) {
	err := t.items.WriteThrough(ctx, t.db.key(1), func(ctx context.Context) (Item, error) { return t.db.reprice(ctx, 1, 499) })
	if err != nil {
		return "", err
	}
	item, err := t.items.Get(ctx, t.db.key(1))
	return fmt.Sprintf("write-through, then a read: %d cents", item.Cents), err
}

func (t tour) insert(ctx context.Context) (string, error) {
	kettle := Item{ID: itemCount + 1, Name: "kettle", Cents: 2500}
	err := t.items.WriteAround(ctx, t.db.key(kettle.ID), func(ctx context.Context) error { return t.db.insert(ctx, kettle) })
	if err != nil {
		return "", err
	}
	item, err := t.items.Get(ctx, t.db.key(kettle.ID))
	return "write-around of a new row, then a read: " + item.Name, err
}
