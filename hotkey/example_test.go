package hotkey_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey"
)

var (
	ctx = context.Background()
	rdb *redis.Client
	hk  *hotkey.Hook
)

func Example() {
	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	hk, err := hotkey.New(rdb, hotkey.Config{
		Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Second}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer hk.Close()
	rdb.AddHook(hk) // then use rdb as before

	fmt.Println(rdb.Get(ctx, "item:42").Result())
}

func ExampleRule() {
	rules := []hotkey.Rule{
		{Match: "item:*", MaxStale: time.Second, StaleIfError: time.Minute, ShowKeys: true},
		{Regexp: regexp.MustCompile(`^stock:\d+$`), MaxDelay: 20 * time.Millisecond},
		{Match: "*", Ignore: true}, // makes the others an allow-list
	}
	fmt.Println(hk.SetRules(rules))
}

func ExampleRule_maxDelay() {
	rules := []hotkey.Rule{{Match: "*", MaxDelay: 20 * time.Millisecond}}
	fmt.Println(hk.SetRules(rules))
}

func ExampleConfig_batchAll() {
	hk, err := hotkey.New(rdb, hotkey.Config{
		BatchAll: true,
		MaxKeys:  16_000,
		Rules:    []hotkey.Rule{{Match: "item:*", Threshold: 10, MaxStale: time.Minute, LagOwnWrites: true}},
	})
	if err != nil {
		log.Fatal(err)
	}
	rdb.AddHook(hk)
}

func ExampleReadRules() {
	file, err := os.Open("rules.json")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	rules, err := hotkey.ReadRules(file)
	if err == nil {
		err = hk.SetRules(rules)
	}
	if err != nil {
		log.Print("keeping the old rules: ", err)
	}
}

func ExampleFresh() {
	withdraw := func(amount int) error {
		token := rand.Text()
		if locked, err := rdb.SetNX(ctx, "lock:balance", token, 10*time.Second).Result(); !locked {
			return errors.Join(errors.New("no lock"), err)
		}
		// After its TTL the lock may be another's, so delete it only if it holds our token.
		const unlock = `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`
		defer rdb.Eval(context.WithoutCancel(ctx), unlock, []string{"lock:balance"}, token)

		// The lock's last holder may be another process, whose write must be seen.
		balance, err := rdb.Get(hotkey.Fresh(ctx), "balance").Int()
		if err != nil {
			return err
		}
		return rdb.Set(ctx, "balance", balance-amount, 0).Err()
	}
	fmt.Println(withdraw(10))
}

func ExampleHook_Handler() {
	prometheus.MustRegister(hk.Collector())
	http.Handle("/debug/hotkeys", hk.Handler())
}

func ExampleHook_SetObserveOnly() {
	hk, err := hotkey.New(rdb, hotkey.Config{
		ObserveOnly: true,
		Logger:      slog.Default(),
		Rules:       []hotkey.Rule{{Match: "item:*", MaxStale: time.Second}},
	})
	if err != nil {
		log.Fatal(err)
	}
	rdb.AddHook(hk)
	hk.SetObserveOnly(false)
}

func ExampleFleet() {
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{"localhost:7000"}})
	hk, err := hotkey.New(cluster, hotkey.Config{
		Fleet: &hotkey.Fleet{Name: "shop"},
		Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Second, Replicas: 3}},
	})
	if err != nil {
		log.Fatal(err)
	}
	cluster.AddHook(hk)
}
