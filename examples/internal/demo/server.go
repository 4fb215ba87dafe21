// Package demo gives an example its Redis.
package demo

import (
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/redistest"
)

// Server returns the options for a URL. Without one, it runs redis-server until stop.
func Server(address string) (opts *redis.Options, stop func(), err error) {
	if address != "" {
		opts, err := redis.ParseURL(address)
		if malformed, ok := errors.AsType[*url.Error](err); ok {
			err = malformed.Err // without the URL, which may hold a password
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the Redis URL: %w", err)
		}
		return opts, func() {}, nil
	}
	dir, err := os.MkdirTemp("", "heatsink-demo")
	if err != nil {
		return nil, nil, err
	}
	started, err := redistest.Launch(dir)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &redis.Options{Addr: started.Addr}, func() {
		started.Kill()
		_ = os.RemoveAll(dir)
	}, nil
}
