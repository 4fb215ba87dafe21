// Flashsale shows a key going viral, with and without Heatsink.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/heatsink/heatsink/hotkey"
)

type options struct {
	url    string
	step   time.Duration // one line of the table
	linger time.Duration
}

func main() {
	opts := options{step: time.Second}
	flag.StringVar(&opts.url, "url", "", "a Redis of your own, as redis://host:port; only keys under a prefix of the demo's are touched")
	flag.DurationVar(&opts.linger, "linger", time.Minute, "how long the sale goes on afterwards, for the live page")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "flashsale:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options, out io.Writer) (err error) {
	srv, err := openServer(opts.url)
	if err != nil {
		return err
	}
	defer srv.stop()
	fmt.Fprintln(out, "Using", srv.description)

	plain, hooked := srv.client(), srv.client()
	defer func() { err = errors.Join(err, plain.Close(), hooked.Close()) }()
	shop := &shop{prefix: "heatsink-demo:" + rand.Text()[:6] + ":"}
	defer func() { err = errors.Join(err, shop.close(context.WithoutCancel(ctx), plain)) }()

	hk, err := hotkey.New(hooked, hotkey.Config{
		Rules: []hotkey.Rule{
			{Match: shop.prefix + "item:*", MaxStale: time.Second, ShowKeys: true},
			{Match: shop.prefix + "stock:*", MaxDelay: 10 * time.Millisecond, ShowKeys: true},
			{Match: shop.prefix + "views:*", MaxDelay: 10 * time.Millisecond, ShowKeys: true},
		},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, hk.Close()) }()
	hooked.AddHook(hk)
	page, stopPage, err := servePage(hk)
	if err != nil {
		return err
	}
	defer stopPage()

	fmt.Fprintf(out, "Shoppers browse %d items. Then item 42 goes viral: they read it (GET), count\n"+
		"their views (INCR) and try to buy it (a script).\n\nRunning the sale without Heatsink...\n\n", itemCount)
	err = compare(ctx, shop, srv, plain, hooked, hk, opts.step, out)
	if err == nil && opts.linger > 0 {
		fmt.Fprintf(out, "\nThe sale goes on for %v. Watch it at %s, or press Ctrl-C.\n", opts.linger, page)
		_, err = shop.trade(ctx, hooked, afterwards, opts.linger)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func servePage(hk *hotkey.Hook) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	registry, mux := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(hk.Collector())
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/debug/hotkeys", hk.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	return fmt.Sprintf("http://%s/debug/hotkeys", listener.Addr()), func() { _ = server.Close() }, nil
}
