package hotkey_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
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

func TestAReadNeverTakesAFetchThatWasAlreadySent(t *testing.T) {
	t.Parallel()
	r := newRig(t, delayAll(gathering))
	r.setOutside("k", "old")
	r.heat("k")
	r.untilBatched(3, func() { r.together("k", times(3, func(int) { r.get("k") })...) })
	early := r.wire.holdReply(t, "get")
	go inParallel(3, func(int) { r.get("k") })
	<-early.caught
	r.setOutside("k", "new")
	inParallel(3, func(int) { assert.Equal(t, "new", r.get("k")) })
}

// byDelay has a Config for each way that batches form.
func byDelay() map[string]hotkey.Config {
	return map[string]hotkey.Config{"default": {}, "MaxDelay": delayAll(time.Millisecond)}
}

// change is a call on a counter, which returns its value afterwards.
type change struct {
	add    int64
	negate bool
}

var negate = redis.NewScript(`return redis.call('decrby', KEYS[1], 2 * redis.call('get', KEYS[1]))`)

func (c change) apply(rdb redis.UniversalClient, key string) (int64, error) {
	switch {
	case c.negate:
		return negate.Run(bg, rdb, []string{key}).Int64()
	case c.add == 0:
		return rdb.Get(bg, key).Int64()
	}
	return rdb.IncrBy(bg, key, c.add).Result()
}

func TestReadsIncrementsAndScriptsAreLinearizableUnderOutsideWriters(t *testing.T) {
	t.Parallel()
	counter := porcupine.Model{
		Init: func() any { return int64(1) },
		Step: func(state, input, output any) (bool, any) {
			next := state.(int64) + input.(change).add
			if input.(change).negate {
				next = -next
			}
			return output == next, next
		},
	}
	for name, cfg := range byDelay() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			proxy := redistest.StartProxy(t, server)
			proxy.Delay(500 * time.Microsecond) // leaves time for a write while a reply is on its way
			r := rigOn(t, server, &redis.Options{Addr: proxy.Addr}, cfg)
			// Many short histories, since the check is exponential in the calls that overlap.
			for round := 0; round < 15 || r.metric("requests_total", "shared") < 100; round++ {
				require.Less(t, round, 500, "too few calls are folded")
				key := "k" + strconv.Itoa(round)
				r.setOutside(key, 1)
				r.heat(key)
				var mu sync.Mutex
				var history []porcupine.Operation
				inParallel(12, func(worker int) {
					random, rdb := rand.New(rand.NewPCG(uint64(round), uint64(worker))), r.rdb
					for range 15 {
						c := []change{{}, {}, {}, {add: 2}, {add: 2 + 2*random.Int64N(500)}, {add: -4}, {negate: true}}[random.IntN(7)]
						if worker < 2 {
							r.rdb.Echo(bg, "keeps the outside writers in step")
							rdb, c = r.outside, change{add: 2 + 2*random.Int64N(500)}
						}
						start := clock.Now()
						value, err := c.apply(rdb, key)
						op := porcupine.Operation{ClientId: worker, Input: c, Output: value, Call: int64(start), Return: int64(clock.Now())}
						assert.NoError(t, err)
						mu.Lock()
						history = append(history, op)
						mu.Unlock()
					}
				})
				require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(counter, history, time.Minute))
			}
		})
	}
}

func TestAStockSellsExactlyOnce(t *testing.T) {
	t.Parallel()
	const stock = 1000
	take := redis.NewScript(`if tonumber(redis.call('get', KEYS[1])) < 1 then return -1 end return redis.call('decr', KEYS[1])`)
	server := redistest.Start(t)
	var shops []*rig
	for _, cfg := range byDelay() {
		shops = append(shops, rigOn(t, server, &redis.Options{}, cfg), rigOn(t, server, &redis.Options{}, cfg))
	}
	for key, buy := range map[string]func(redis.UniversalClient) (left int64, err error){
		"script": func(rdb redis.UniversalClient) (int64, error) { return take.Run(bg, rdb, []string{"script"}).Int64() },
		"decr":   func(rdb redis.UniversalClient) (int64, error) { return rdb.Decr(bg, "decr").Result() },
	} {
		shops[0].setOutside(key, stock)
		for _, shop := range shops {
			shop.heat(key)
		}
		var sold [stock]atomic.Int32
		inParallel(128, func(buyer int) {
			for {
				left, err := buy(shops[buyer%len(shops)].rdb)
				if !assert.NoError(t, err) || left < 0 {
					return
				}
				sold[left].Add(1)
			}
		})
		for item := range sold {
			require.EqualValues(t, 1, sold[item].Load(), "%s: item %d", key, item)
		}
	}
	var inCompany float64
	for _, shop := range shops {
		inCompany += shop.inCompany()
	}
	assert.Positive(t, inCompany)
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
