package reply

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func liveHeap() int {
	runtime.GC()
	runtime.GC() // pools let go at the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// heapPerMemory keeps about a megabyte of replies, and returns the live heap that
// they add for each byte of their Memory.
func heapPerMemory(next func() Reply) float64 {
	first := next()
	kept := make([]Reply, min(max(1<<20/first.Memory(), 12), 3000))
	before, memory := liveHeap(), 0
	for i := range kept {
		kept[i] = next()
		memory += kept[i].Memory()
	}
	defer runtime.KeepAlive(kept)
	defer runtime.KeepAlive(next)
	return float64(liveHeap()-before) / float64(memory)
}

func TestMemoryIsTheLiveHeap(t *testing.T) {
	ctx, server := t.Context(), redistest.Start(t)
	for _, shape := range []struct{ elements, width, protocol int }{
		{1, 31, 3}, {9, 20, 2}, {64, 255, 3}, {449, 15, 3}, {900, 4, 3}, {900, 4, 2}, {1790, 15, 3}, {2, 32767, 3},
	} {
		rdb := redistest.Closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Protocol: shape.protocol}))
		_, err := rdb.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			pipe.FlushDB(ctx)
			pipe.Set(ctx, "string", strings.Repeat("x", shape.elements*shape.width), 0)
			for i := range shape.elements {
				text := fmt.Sprintf("%0*d", shape.width, i)
				pipe.HSet(ctx, "hash", text, text)
				pipe.SAdd(ctx, "set", text)
				pipe.GeoAdd(ctx, "geo", &redis.GeoLocation{Name: text, Longitude: float64(i) / 1e3})
				pipe.XAdd(ctx, &redis.XAddArgs{Stream: "stream", Values: []any{"f", text}})
			}
			return nil
		})
		require.NoError(t, err)

		for _, cmd := range []redis.Cmder{
			rdb.Get(ctx, "string"), rdb.HGetAll(ctx, "hash"), rdb.Do(ctx, "hgetall", "hash"),
			rdb.SMembers(ctx, "set"), rdb.SMembersMap(ctx, "set"), rdb.ZRangeWithScores(ctx, "geo", 0, -1),
			rdb.Do(ctx, "zrange", "geo", 0, -1, "withscores"), rdb.XRange(ctx, "stream", "-", "+"),
			rdb.GeoSearchLocation(ctx, "geo", &redis.GeoSearchLocationQuery{GeoSearchQuery: redis.GeoSearchQuery{Radius: 1000}}),
			rdb.DoRaw(ctx, "hgetall", "hash"),
		} {
			template := NewTemplate(cmd, cmd.Args())
			fetch := func() Reply {
				own := template.Cmd(ctx)
				r, ok := Take(own, rdb.Process(ctx, own))
				require.True(t, ok, own.Err())
				return r
			}
			data, err := new(fetch()).Encode()
			require.NoError(t, err)
			decode := func() Reply {
				r, err := template.Decode(data)
				require.NoError(t, err)
				return r
			}
			name := fmt.Sprintf("%+v %T %v", shape, cmd, cmd.Args()[0])
			fetched, decoded := heapPerMemory(fetch), heapPerMemory(decode)
			assert.Less(t, max(fetched, decoded), 1.1, name)
			if shape.width < tinyBlock/2 {
				assert.Greater(t, fetched, 0.65, name) // tiny strings are counted at their worst
			} else {
				assert.Greater(t, fetched, 0.85, name)
			}
		}
	}
}
