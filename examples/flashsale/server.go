package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/redistest"
)

// server is the Redis that the demo runs against.
type server struct {
	description string
	options     redis.Options
	embedded    *miniredis.Miniredis
	stop        func()
}

func openServer(address string) (*server, error) {
	if address != "" {
		opts, err := redis.ParseURL(address)
		if malformed, ok := errors.AsType[*url.Error](err); ok {
			err = malformed.Err // without the URL, which may hold a password
		}
		if err != nil {
			return nil, fmt.Errorf("-url: %w", err)
		}
		return &server{description: "your Redis at " + opts.Addr + "; its count includes its other clients", options: *opts, stop: func() {}}, nil
	}

	binary, err := redistest.Binary()
	if err != nil {
		embedded, err := miniredis.Run()
		if err != nil {
			return nil, err
		}
		const description = "an embedded miniredis, since there is no redis-server on the PATH"
		return &server{description, redis.Options{Addr: embedded.Addr()}, embedded, embedded.Close}, nil
	}
	dir, err := os.MkdirTemp("", "flashsale")
	if err != nil {
		return nil, err
	}
	started, err := redistest.Launch(dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &server{description: binary + " on " + started.Addr, options: redis.Options{Addr: started.Addr}, stop: func() {
		started.Kill()
		_ = os.RemoveAll(dir)
	}}, nil
}

func (s *server) client() *redis.Client { return redis.NewClient(new(s.options)) }

// commands returns the server's own count of the commands that it has run.
func (s *server) commands(ctx context.Context, rdb *redis.Client) (int, error) {
	if s.embedded != nil {
		return s.embedded.CommandCount(), nil
	}
	info := rdb.InfoMap(ctx, "stats")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.Atoi(info.Item("Stats", "total_commands_processed"))
}
