package main

import (
	"context"
	"fmt"
	"math"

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
		description = "your Redis at " + opts.Addr + "; its figures include its other clients"
	}
	return &server{description: description, options: *opts, stop: stop}, nil
}

func (s *server) client() *redis.Client { return redis.NewClient(new(s.options)) }

// usage is the server's own account of its work so far.
type usage struct {
	commands   float64 // with those inside scripts
	cpuSeconds float64 // NaN if it does not say
}

func (s *server) usage(ctx context.Context, rdb *redis.Client) (usage, error) {
	if s.embedded != nil {
		return usage{float64(s.embedded.CommandCount()), math.NaN()}, nil
	}
	info := rdb.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return usage{}, err
	}
	var commands, system, user float64
	if _, err := fmt.Sscan(info.Item("Stats", "total_commands_processed"), &commands); err != nil {
		return usage{}, fmt.Errorf("the server's count of commands: %w", err)
	}
	if _, err := fmt.Sscan(info.Item("CPU", "used_cpu_sys")+" "+info.Item("CPU", "used_cpu_user"), &system, &user); err != nil {
		system = math.NaN()
	}
	return usage{commands, system + user}, nil
}
