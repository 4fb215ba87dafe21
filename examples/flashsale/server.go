package main

import (
	"context"
	"strconv"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/examples/internal/demo"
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
	binary, err := redistest.Binary()
	if err != nil && address == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return nil, err
		}
		const description = "an embedded miniredis, since there is no redis-server on the PATH"
		return &server{description, redis.Options{Addr: embedded.Addr()}, embedded, embedded.Close}, nil
	}
	opts, stop, err := demo.Server(address)
	if err != nil {
		return nil, err
	}
	description := binary + " on " + opts.Addr
	if address != "" {
		description = "your Redis at " + opts.Addr + "; its count includes its other clients"
	}
	return &server{description: description, options: *opts, stop: stop}, nil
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
