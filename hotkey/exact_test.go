package hotkey_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

func (r *rig) getAsync(ctx context.Context) <-chan *redis.StringCmd {
	done := make(chan *redis.StringCmd, 1)
	go func() { done <- r.rdb.Get(ctx, "k") }()
	return done
}

// jam leaves all leading fetches of "k" hanging, with the reply of now.
func (r *rig) jam() {
	for range 2 {
		hung := r.wire.holdReply(r.t, "get")
		r.getAsync(bg)
		<-hung.caught
	}
}

func TestAReadNeverTakesAFetchThatWasAlreadySent(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{})
	r.setOutside("k", "old")
	r.heat("k")
	r.jam()
	batch := r.wire.holdReply(t, "get")
	early := r.getAsync(bg)
	<-batch.caught

	r.setOutside("k", "new")
	next := r.wire.holdReply(t, "get")
	late := r.getAsync(bg)
	<-next.caught
	batch.release()
	<-early
	next.release()
	assert.Equal(t, "new", (<-late).Val())
}

func TestThePoolRecoversFromASilentNetworkAsItsCallersDo(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr, ReadTimeout: -1, ContextTimeoutEnabled: true}, hotkey.Config{})
	r.heat("k")
	proxy.Silence()
	inParallel(12, func(int) {
		ctx, cancel := context.WithTimeout(bg, 100*time.Millisecond)
		defer cancel()
		assert.Error(t, r.rdb.Get(ctx, "k").Err())
	})
	r.await("no connection is left waiting", func() bool {
		stats := r.rdb.PoolStats()
		return stats.TotalConns == stats.IdleConns
	})
}

func TestSharedReadsAreLinearizableUnderOutsideWriters(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.StartProxy(t, server)
	proxy.Delay(500 * time.Microsecond) // leaves time for a write while a reply is on its way
	r := rigOn(t, server, &redis.Options{Addr: proxy.Addr}, hotkey.Config{})
	register := porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, written, read any) (bool, any) {
			if written != nil {
				return true, written
			}
			return read == state, state
		},
	}
	// Many short histories, since the check is exponential in the calls that overlap.
	for round := range 30 {
		key := "k" + strconv.Itoa(round)
		r.heat(key)
		var mu sync.Mutex
		var history []porcupine.Operation
		inParallel(10, func(worker int) {
			for i := range 20 {
				r.rdb.Echo(bg, "keeps the writers in step, and spreads the readers")
				op := porcupine.Operation{ClientId: worker, Call: int64(clock.Now())}
				if worker < 2 {
					op.Input = strconv.Itoa(worker*100 + i)
					assert.NoError(t, r.outside.Set(bg, key, op.Input, 0).Err())
				} else {
					op.Output = r.get(key)
				}
				op.Return = int64(clock.Now())
				mu.Lock()
				history = append(history, op)
				mu.Unlock()
			}
		})
		require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(register, history, time.Minute))
	}
	assert.Greater(t, r.metric("requests_total", "shared"), 200.0)
}

func TestTheZeroConfigWritesNothingAndOpensNoLink(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{})
	r.await("the key is hot and shared", func() bool {
		inParallel(16, func(int) { r.get("k") })
		return r.metric("requests_total", "shared") > 0
	})
	assert.Zero(t, r.outside.DBSize(bg).Val())
	assert.Zero(t, r.calls("ping")+r.calls("pttl"))
	assert.NotContains(t, r.outside.ClientList(bg).Val(), "heatsink")
}

func TestCountersLoseNoUpdate(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	const processes, increments = 4, 100
	rigs := make([]*rig, processes)
	for i := range rigs {
		rigs[i] = rigOn(t, server, &redis.Options{}, cacheAll())
		rigs[i].cached("watched")
		rigs[i].cached("locked")
	}
	inParallel(processes, func(p int) {
		rdb := rigs[p].rdb
		for done := 0; done < increments; {
			rdb.Get(bg, "watched")
			err := rdb.Watch(bg, func(tx *redis.Tx) error {
				n, _ := tx.Get(bg, "watched").Int()
				_, err := tx.TxPipelined(bg, func(p redis.Pipeliner) error { return p.Set(bg, "watched", n+1, 0).Err() })
				return err
			}, "watched")
			if err == nil {
				done++
			} else if !assert.ErrorIs(t, err, redis.TxFailedErr) {
				return
			}
		}
		for done := 0; done < increments; {
			rdb.Get(bg, "locked")
			if rdb.SetNX(bg, "lock", 1, 0).Val() {
				n, _ := rdb.Get(hotkey.Fresh(bg), "locked").Int()
				rdb.Set(bg, "locked", n+1, 0)
				rdb.Del(bg, "lock")
				done++
			}
		}
	})
	want := strconv.Itoa(processes * increments)
	assert.Equal(t, []any{want, want}, rigs[0].outside.MGet(bg, "watched", "locked").Val())
}
