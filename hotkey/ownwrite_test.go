package hotkey_test

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

type marshaledKey struct{ name string }

func (m marshaledKey) MarshalBinary() ([]byte, error) { return []byte(m.name), nil }

// waysToWrite returns every way in which the client can set a key.
func waysToWrite(t *testing.T, rdb redis.UniversalClient) map[string]func(key, value string) error {
	queue := func(key, value string) func(redis.Pipeliner) error {
		return func(p redis.Pipeliner) error { return p.Set(bg, key, value, 0).Err() }
	}
	ways := map[string]func(key, value string) error{
		"command":  func(k, v string) error { return rdb.Set(bg, k, v, 0).Err() },
		"Do":       func(k, v string) error { return rdb.Do(bg, "SET", []byte(k), v).Err() },
		"MSET":     func(k, v string) error { return rdb.MSet(bg, "{"+k+"}other", 1, k, v).Err() },
		"pipeline": func(k, v string) error { return second(rdb.Pipelined(bg, queue(k, v))) },
		"MULTI":    func(k, v string) error { return second(rdb.TxPipelined(bg, queue(k, v))) },
		"script": func(k, v string) error {
			return rdb.Eval(bg, "return redis.call('set', KEYS[1], ARGV[1])", []string{k}, v).Err()
		},
		"RENAME": func(k, v string) error {
			rdb.Set(bg, "{"+k+"}new", v, 0)
			return rdb.Rename(bg, "{"+k+"}new", k).Err()
		},
		"WATCH": func(k, v string) error {
			return rdb.Watch(bg, func(tx *redis.Tx) error { return second(tx.TxPipelined(bg, queue(k, v))) }, k)
		},
		"command in WATCH": func(k, v string) error {
			return rdb.Watch(bg, func(tx *redis.Tx) error { return tx.Set(bg, k, v, 0).Err() }, k)
		},
	}
	switch rdb := rdb.(type) {
	case *redis.Client:
		ways["marshaler"] = func(k, v string) error { return rdb.Do(bg, "set", marshaledKey{k}, v).Err() }
		ways["WithTimeout"] = func(k, v string) error { return rdb.WithTimeout(0).Set(bg, k, v, 0).Err() }
		ways["Conn"] = func(k, v string) error { return redistest.Closing(t, rdb.Conn()).Set(bg, k, v, 0).Err() }
	case *redis.ClusterClient:
		ways["node client"] = func(k, v string) error {
			node, err := rdb.MasterForKey(bg, k)
			require.NoError(t, err)
			return node.Set(bg, k, v, 0).Err()
		}
	case *redis.Ring:
		return ways // it has no autopipeline
	}
	for name, open := range map[string]func(*redis.AutoPipelineOptions) (*redis.AutoPipeliner, error){
		"autopipeline": rdb.AutoPipelineWithOptions, "async autopipeline": rdb.AsyncAutoPipelineWithOptions,
	} {
		for _, fullDuplex := range []bool{false, true} {
			ways[name+", full duplex "+strconv.FormatBool(fullDuplex)] = func(k, v string) error {
				ap, err := open(&redis.AutoPipelineOptions{FullDuplex: fullDuplex})
				require.NoError(t, err)
				t.Cleanup(func() { _ = ap.Close() })
				if err := ap.Get(bg, k).Err(); err != nil {
					return err
				}
				err = ap.Set(bg, k, v, 0).Err()
				assert.Equal(t, v, rdb.Get(bg, k).Val(), "before the autopipeline is closed")
				require.NoError(t, ap.Close())
				return err
			}
		}
	}
	return ways
}

func TestOwnWritesAreVisibleAtOnceAndCountedOnce(t *testing.T) {
	t.Parallel()
	cfg := cacheAll()
	cfg.Window = maxWindow
	onEveryClient(t, cfg, noTracking, func(t *testing.T, r *rig) {
		for way, write := range waysToWrite(t, r.rdb) {
			r.setOutside(way, "old")
			r.cached(way)
			require.NoError(t, write(way, "new"), way)
			assert.Equal(t, "new", r.get(way), way)
			if way != "node client" {
				_, writes, _ := r.counted(way)
				assert.Equal(t, 1, writes, way)
			}
		}
		r.cached("command")
		require.NoError(t, r.nodeClient("command").FlushDB(bg).Err())
		assert.Equal(t, redis.Nil, r.rdb.Get(bg, "command").Err())
	})
}

// nodeClient returns the hooked client's own client of the key's primary.
func (r *rig) nodeClient(key string) (node *redis.Client) {
	var err error
	switch rdb := r.rdb.(type) {
	case *redis.ClusterClient:
		node, err = rdb.MasterForKey(bg, key)
	case *redis.Ring:
		node, err = rdb.GetShardClientForKey(key)
	case *redis.Client:
		node = rdb
	}
	require.NoError(r.t, err)
	return node
}

func TestAnUnknownCommandInvalidatesItsArgumentsAndIsNotCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, cacheAll(), append([]string{"--rename-command", "setnx", "module.write"}, noTracking...)...)
	r.cached("k")
	require.NoError(t, r.rdb.Do(bg, "module.write", "k", "v").Err())
	assert.Equal(t, "v", r.get("k"))
	for range 300 {
		r.rdb.Do(bg, "module.write", "other", "secret")
	}
	require.Len(t, r.Hot(), 1)
	assert.Zero(t, r.Hot()[0].Writes)
}

func TestWritesQueuedOnAConnTakeEffectAtExec(t *testing.T) {
	t.Parallel()
	r := newRig(t, cacheAll(), noTracking...)
	conn := redistest.Closing(t, r.rdb.(*redis.Client).Conn())
	require.NoError(t, conn.Do(bg, "multi").Err())
	require.NoError(t, conn.Do(bg, "set", "k", "new").Err())
	r.cached("k")
	require.NoError(t, conn.Do(bg, "exec").Err())
	assert.Equal(t, "new", r.get("k"))
}

func TestAFillThatReadTheOldValueLosesToAWrite(t *testing.T) {
	redistest.NeedsTracking(t)
	t.Parallel()
	for writer, serverArgs := range map[string][]string{"own": noTracking, "outside": nil} {
		r := newRig(t, cacheAll(), serverArgs...)
		r.setOutside("k", "old")
		r.cached("barrier")
		r.heat("k")

		slow := r.wire.holdReply(t, "pttl")
		r.provoke(slow, func() { r.get("k") })
		assert.Equal(t, "old", r.get("k"), "a hung fill holds up no read")
		if writer == "own" {
			require.NoError(t, r.rdb.Set(bg, "k", "new", 0).Err())
		} else {
			r.awaitTrackedKeys(2)
			r.setOutside("k", "new")
			r.requireTracked("barrier") // a link reports in order
		}
		slow.release()
		r.requireUntilCached("k", "new")
	}
}

func TestAKeyThatIsCachedWhileAWriteIsOnItsWay(t *testing.T) {
	t.Parallel()
	r := staleRig(t)
	for key, write := range map[string]func(key string) error{
		"alone":   func(key string) error { return r.rdb.Set(bg, key, "mine", 0).Err() },
		"of many": func(key string) error { return r.rdb.MSet(bg, "cold", 1, key, "mine").Err() },
		"pipeline": func(key string) error {
			return second(r.rdb.Pipelined(bg, func(p redis.Pipeliner) error { return p.Set(bg, key, "mine", 0).Err() }))
		},
	} {
		r.setOutside(key, "old")
		held, written := r.wire.holdRequest(t, "mine"), make(chan error)
		go func() { written <- write(key) }()
		<-held.caught
		r.cached(key)
		held.release()
		require.NoError(t, <-written)
		assert.Equal(t, "mine", r.get(key))
	}
}

func TestNoStaleReadOfOwnWritesIn100000(t *testing.T) {
	t.Parallel()
	r := newRig(t, cacheAll())
	const writers, writes, readsEach = 4, 2500, 10
	inParallel(writers, func(w int) {
		key, neighbour := "k"+strconv.Itoa(w), "k"+strconv.Itoa((w+1)%writers)
		for i := range writes {
			want := strconv.Itoa(i)
			assert.NoError(t, r.rdb.Set(bg, key, want, 0).Err())
			for range readsEach / 2 {
				direct, _ := r.Get(bg, key)
				if !assert.Equal(t, want, direct) || !assert.Equal(t, want, r.get(key)) {
					return
				}
				r.get(neighbour) // starts fills that race with its writer
			}
		}
	})
	assert.Greater(t, r.metric("requests_total", "local"), 50_000.0)
}

func second(_ []redis.Cmder, err error) error { return err }
