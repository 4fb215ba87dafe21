package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey"
)

// load is what one step of the sale came to, a second.
type load struct {
	requests float64
	usage
}

func (l load) String() string {
	cpu := "unknown"
	if !math.IsNaN(l.cpuSeconds) {
		cpu = fmt.Sprintf("%.1f%%", 100*l.cpuSeconds)
	}
	return fmt.Sprintf("%10.0f %12.0f %9s", l.requests, l.commands, cpu)
}

// play runs the sale, reports each step, and returns the books.
func play(ctx context.Context, s *shop, srv *server, rdb *redis.Client, step time.Duration, report func(i int, l load)) (string, error) {
	if err := s.open(ctx, rdb); err != nil {
		return "", err
	}
	for i, c := range sale {
		before, err := srv.usage(ctx, rdb)
		if err != nil {
			return "", err
		}
		start := time.Now()
		requests, tradeErr := s.trade(ctx, rdb, c, step)
		seconds := time.Since(start).Seconds()
		after, err := srv.usage(ctx, rdb)
		if err := errors.Join(tradeErr, err); err != nil {
			return "", err
		}
		report(i, load{float64(requests) / seconds, usage{(after.commands - before.commands) / seconds, (after.cpuSeconds - before.cpuSeconds) / seconds}})
	}
	return s.books(ctx, rdb)
}

// compare plays the sale on each client, and shows the two side by side.
func compare(ctx context.Context, s *shop, srv *server, plain, hooked *redis.Client, hk *hotkey.Hook, step time.Duration, out io.Writer) error {
	without := make([]load, len(sale))
	booksWithout, err := play(ctx, s, srv, plain, step, func(i int, l load) { without[i] = l })
	if err != nil {
		return err
	}
	const columns = "requests/s Redis cmds/s Redis CPU"
	fmt.Fprintf(out, "%33s   %33s\n%s   %s   hot keys\n", "without Heatsink", "with Heatsink", columns, columns)
	var hot []hotkey.Key
	booksWith, err := play(ctx, s, srv, hooked, step, func(i int, with load) {
		hot = hk.Hot()
		fmt.Fprintf(out, "%v   %v   %8d\n", without[i], with, len(hot))
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\n%-11s %10s %13s %14s\n", "at the peak", "requests/s", "sent to Redis", "in round trips")
	for _, k := range hot {
		requests := k.Reads + k.Writes
		fmt.Fprintf(out, "%-11s %10.0f %13.0f %14.0f\n", strings.TrimPrefix(k.Name, s.prefix), requests, max(requests-k.Absorbed, 0), k.RoundTrips)
	}
	fmt.Fprintf(out, "\nWithout Heatsink: %s.\nWith Heatsink:    %s.\n", booksWithout, booksWith)
	return nil
}
