// Reload keeps a hook's rules equal to a mounted file, such as a Kubernetes
// ConfigMap, and serves the live page.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey"
)

func main() {
	addr := flag.String("redis", "localhost:6379", "the address of Redis")
	path := flag.String("rules", "rules.json", "the rule file")
	listen := flag.String("listen", "127.0.0.1:6060", "where to serve /debug/hotkeys")
	flag.Parse()

	rdb := redis.NewClient(&redis.Options{Addr: *addr})
	hk, err := hotkey.New(rdb, hotkey.Config{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	rdb.AddHook(hk)
	file := &ruleFile{path: *path, hook: hk}
	if err := file.load(); err != nil {
		log.Fatal(err)
	}
	go file.follow(context.Background(), time.Tick(2*time.Second))

	http.Handle("/debug/hotkeys", hk.Handler())
	log.Fatal(http.ListenAndServe(*listen, nil))
}

type ruleFile struct {
	path   string
	hook   *hotkey.Hook
	loaded []byte
}

// follow polls, since a mount swaps symbolic links that file watchers lose track of.
func (f *ruleFile) follow(ctx context.Context, ticks <-chan time.Time) {
	for {
		select {
		case <-ticks:
			if err := f.load(); err != nil {
				slog.Error("keeping the old rules", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (f *ruleFile) load() error {
	text, err := os.ReadFile(f.path)
	if err != nil || f.loaded != nil && bytes.Equal(text, f.loaded) {
		return err
	}
	rules, err := hotkey.ReadRules(bytes.NewReader(text))
	if err == nil {
		err = f.hook.SetRules(rules)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	f.loaded = text
	slog.Info("rules loaded", "count", len(rules))
	return nil
}
