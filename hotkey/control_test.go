package hotkey_test

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
)

func TestSetRulesTakesEffectOnWhatIsCached(t *testing.T) {
	t.Parallel()
	for name, tighter := range map[string][]hotkey.Rule{
		"shorter": {{Match: "*", MaxStale: time.Minute}}, "none": nil, "ignored": {{Match: "k", Ignore: true}},
	} {
		r := staleRig(t)
		require.ErrorContains(t, r.SetRules(append(tighter, hotkey.Rule{})), "Match or Regexp")
		require.NoError(t, r.SetRules([]hotkey.Rule{{Match: "k*", MaxStale: time.Hour, ShowKeys: true}}))
		assert.Equal(t, "old", r.get("k"), "neither a bad set nor an equal one drops entries")
		require.NoError(t, r.SetRules(tighter))
		assert.Equal(t, "new", r.get("k"), name)
	}
}

func TestOwnWritesStayVisibleWhileRulesChange(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{}, noTracking...)
	for i := range 2000 { // the longer SetRules takes, the wider any gap in it
		require.NoError(t, r.Pin(strconv.Itoa(i), time.Hour))
	}
	withoutMaxStale, written := slices.Repeat([]hotkey.Rule{{Match: "*other*"}}, 100), 0
	for range 20 {
		require.NoError(t, r.SetRules(cacheAll().Rules))
		r.cached("k")
		var changed atomic.Bool
		inParallel(2, func(worker int) {
			if worker == 0 {
				assert.NoError(t, r.SetRules(withoutMaxStale))
				changed.Store(true)
				return
			}
			for last := false; !last; written++ {
				last = changed.Load()
				assert.NoError(t, r.rdb.Set(bg, "k", written, 0).Err())
				for range 10 { // so that the next write finds an entry
					assert.Equal(t, strconv.Itoa(written), r.get("k"))
				}
			}
		})
	}
}

func TestPin(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{MaxKeys: 2, Window: 100 * time.Millisecond, Rules: []hotkey.Rule{{Match: "ignored", Ignore: true}}})
	inBackground(t, 2, func() { r.get("busy") })
	r.await("a key is hot", func() bool { return len(r.Hot()) == 1 })
	require.NoError(t, r.Pin("brief", time.Second))
	require.NoError(t, r.Pin("long", math.MaxInt64))
	require.Nil(t, r.hotKey("busy"), "a pin displaces it")
	require.ErrorContains(t, r.Pin("third", time.Hour), "MaxKeys")
	require.ErrorContains(t, r.Pin("ignored", time.Hour), "ignored")
	r.await("the brief pin has ended", func() bool { return r.hotKey("brief") == nil && r.hotKey("busy") != nil })
	assert.True(t, r.hotKey("long").Pinned)
	assert.Nil(t, r.hotKey("third"))
}

func TestObserveOnlyServesNothingAndReportsWhatItWould(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{ObserveOnly: true, Window: maxWindow, Rules: []hotkey.Rule{
		{Match: "item", MaxStale: time.Hour}, {Match: "stock", Limit: 1},
	}})
	r.heat("item", "stock")
	gets := r.calls("get")
	for i := range 200 {
		r.get("item")
		r.rdb.MGet(bg, "item")
		require.NoError(t, r.rdb.Incr(bg, "stock").Err())
		if i%10 == 9 {
			r.rdb.Set(bg, "item", i, 0)
		}
	}
	assert.Equal(t, []int{gets + 200, 200}, []int{r.calls("get"), r.calls("mget")})
	assert.Equal(t, 380.0, r.metric("absorbable_requests_total"), "all but the first read after each write")
	assert.InDelta(t, 0.95, r.Hot()[0].Absorbable/r.Hot()[0].Reads, 0.05)
	assert.Equal(t, 1.0, r.metric("count_only", "observe_only"))
	assert.NotContains(t, r.outside.ClientList(bg).Val(), "heatsink")

	r.SetObserveOnly(false)
	r.cached("item")
	r.SetObserveOnly(true)
	gets = r.calls("get")
	_, _ = r.Get(bg, "item")
	assert.Equal(t, gets+1, r.calls("get"))
	require.NoError(t, r.rdb.Set(bg, "item", "written while off", 0).Err())
	r.SetObserveOnly(false)
	assert.Equal(t, "written while off", r.get("item"))
}

var deductStock = redis.NewScript(`
if tonumber(redis.call('GET', KEYS[1])) < 1 then return 0 end
redis.call('DECR', KEYS[1])
return 1`)

func TestALimitedStockDeductionNeverOversells(t *testing.T) {
	t.Parallel()
	const stock, limit = 150, 200
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "stock:*", Limit: limit}}})
	r.setOutside("stock:1", stock)
	require.NoError(t, deductStock.Load(bg, r.outside).Err())
	start := clock.Now()
	r.heat("stock:1")
	var sold, limited atomic.Int64
	inParallel(8, func(int) {
		for {
			switch n, err := deductStock.Run(bg, r.rdb, []string{"stock:1"}).Int(); {
			case errors.Is(err, hotkey.ErrLimited):
				limited.Add(1)
				runtime.Gosched()
			case !assert.NoError(t, err) || n == 0:
				return
			default:
				sold.Add(1)
			}
		}
	})
	assert.EqualValues(t, stock, sold.Load())
	assert.Equal(t, "0", r.outside.Get(bg, "stock:1").Val())
	assert.LessOrEqual(t, float64(r.calls("evalsha")), limit*((clock.Now()-start).Seconds()+0.1), "with a tenth of a second at once")
	assert.Positive(t, limited.Load())
	assert.GreaterOrEqual(t, r.metric("limited_requests_total"), float64(limited.Load()))
}

func TestALimitCoversPipelinesButNoTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, hotkey.Config{Rules: []hotkey.Rule{{Match: "k", Limit: 1e-6}}})
	r.heat("k")
	r.rdb.Incr(bg, "k") // uses up the burst
	r.setOutside("k", 0)
	gets := r.calls("get")
	require.ErrorIs(t, r.rdb.Get(bg, "k").Err(), hotkey.ErrLimited)
	require.ErrorIs(t, r.rdb.MSet(bg, "other", 1, "k", 1).Err(), hotkey.ErrLimited)
	assert.Equal(t, gets, r.calls("get"))

	pipe := r.rdb.Pipeline()
	refused, passed := pipe.Incr(bg, "k"), pipe.Incr(bg, "other")
	_, err := pipe.Exec(bg)
	require.ErrorIs(t, err, hotkey.ErrLimited)
	require.ErrorIs(t, refused.Err(), hotkey.ErrLimited)
	assert.EqualValues(t, 1, passed.Val())

	increment := func(p redis.Pipeliner) error { return p.Incr(bg, "k").Err() }
	_, err = r.rdb.TxPipelined(bg, increment)
	require.NoError(t, err)
	require.NoError(t, r.rdb.Watch(bg, func(tx *redis.Tx) error {
		require.NoError(t, tx.Get(bg, "k").Err())
		_, err := tx.TxPipelined(bg, increment)
		return err
	}, "k"))
	pipe.Do(bg, "multi")
	pipe.Do(bg, "incr", "k")
	pipe.Do(bg, "exec")
	_, err = pipe.Exec(bg)
	require.NoError(t, err)

	require.NoError(t, r.SetRules(nil))
	assert.Equal(t, "3", r.get("k"))
}
