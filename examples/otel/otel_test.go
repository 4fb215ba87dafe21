// Package otel_test shows the hook beside redisotel's, in any order.
package otel_test

import (
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/extra/redisotel/v9"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestTheHookServesBesideRedisotel(t *testing.T) {
	for kind, start := range map[string]func(*testing.T) (*redistest.Server, redis.UniversalClient){
		"client": func(t *testing.T) (*redistest.Server, redis.UniversalClient) {
			server := redistest.Start(t)
			return server, server.Client(t)
		},
		"ring": func(t *testing.T) (*redistest.Server, redis.UniversalClient) {
			server := redistest.Start(t)
			return server, redistest.Closing(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": server.Addr}}))
		},
		"cluster": func(t *testing.T) (*redistest.Server, redis.UniversalClient) {
			cluster := redistest.StartCluster(t, 1, 0)
			return cluster.Primaries[0], cluster.Client(t)
		},
	} {
		for _, order := range []string{"first", "last", "amid traffic"} {
			t.Run(kind+"/redisotel "+order, func(t *testing.T) {
				t.Parallel()
				server, rdb := start(t)
				spans := tracetest.NewSpanRecorder()
				instrumentIf := func(now string) {
					if order == now {
						provider := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
						require.NoError(t, redisotel.InstrumentTracing(rdb, redisotel.WithTracerProvider(provider)))
						require.NoError(t, redisotel.InstrumentMetrics(rdb))
					}
				}

				instrumentIf("first")
				hk, err := hotkey.New(rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Hour}}})
				require.NoError(t, err)
				rdb.AddHook(redistest.Closing(t, hk))
				instrumentIf("last")
				writeAndAwaitAbsorbing(t, server, rdb, "first")
				instrumentIf("amid traffic")
				writeAndAwaitAbsorbing(t, server, rdb, "second")

				// On a cluster, redisotel sees only the nodes that it meets later.
				if kind != "cluster" || order == "first" {
					assert.NotEmpty(t, spans.Ended())
				}
				if kind == "client" {
					spans.Reset()
					require.NoError(t, rdb.Get(t.Context(), "item:42").Err())
					assert.True(t, slices.ContainsFunc(spans.Ended(), func(s trace.ReadOnlySpan) bool { return s.Name() == "get" }),
						"a read from memory has its span")
				}
			})
		}
	}
}

func writeAndAwaitAbsorbing(t *testing.T, server *redistest.Server, rdb redis.UniversalClient, value string) {
	t.Helper()
	ctx, admin := t.Context(), server.Client(t)
	require.NoError(t, rdb.Set(ctx, "item:42", value, 0).Err())
	redistest.Await(t, "no read reaches Redis", func() bool {
		before, _ := redistest.Calls(ctx, admin, "get")
		for range 200 {
			require.Equal(t, value, rdb.Get(ctx, "item:42").Val())
		}
		after, _ := redistest.Calls(ctx, admin, "get")
		return before > 0 && after == before
	})
}
