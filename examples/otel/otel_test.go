// Package otel_test shows the hook behind redisotel's.
package otel_test

import (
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

func TestTheHookServesAfterRedisotel(t *testing.T) {
	server, cluster := redistest.Start(t), redistest.StartCluster(t, 1, 0)
	for node, rdb := range map[*redistest.Server]redis.UniversalClient{server: server.Client(t), cluster.Primaries[0]: cluster.Client(t)} {
		ctx, spans, admin := t.Context(), tracetest.NewSpanRecorder(), node.Client(t)
		require.NoError(t, redisotel.InstrumentTracing(rdb, redisotel.WithTracerProvider(trace.NewTracerProvider(trace.WithSpanProcessor(spans)))))
		require.NoError(t, redisotel.InstrumentMetrics(rdb))
		hk, err := hotkey.New(rdb, hotkey.Config{Rules: []hotkey.Rule{{Match: "item:*", MaxStale: time.Hour}}})
		require.NoError(t, err)
		rdb.AddHook(redistest.Closing(t, hk))

		for _, want := range []string{"first", "second"} {
			require.NoError(t, rdb.Set(ctx, "item:42", want, 0).Err())
			redistest.Await(t, "no read reaches Redis", func() bool {
				before, _ := redistest.Calls(ctx, admin, "get")
				for range 200 {
					require.Equal(t, want, rdb.Get(ctx, "item:42").Val())
				}
				after, _ := redistest.Calls(ctx, admin, "get")
				return before > 0 && after == before
			})
		}
		assert.Greater(t, len(spans.Ended()), 50)
	}
}
