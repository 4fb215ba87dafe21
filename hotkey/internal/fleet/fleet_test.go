package fleet

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestPartitionsCoverTheSlotsEvenly(t *testing.T) {
	node := redistest.StartCluster(t, 1, 0).Primaries[0].Client(t)
	for i := range fleetdata.Partitions {
		assert.EqualValues(t, i, node.ClusterKeySlot(t.Context(), fleetdata.Key("f", i, "list")).Val()/1024)
	}
}

func TestSamplingIsTwoPercentAndThinsOutForHotKeys(t *testing.T) {
	m := New(Config{Threshold: 5000, Hot: func(string, float64, time.Duration) {}})
	m.learn("very hot", 500_000)
	var samples, reports, veryHot, ordinary float64
	for range 10_000 {
		for range 100 {
			if m.Sample() {
				samples++
				m.AddSample("ordinary")
			}
		}
		m.AddMany("very hot", 100)
		report := m.drain(clock.Now() - time.Hour)
		reports, veryHot, ordinary = reports+min(report["very hot"], 1), veryHot+report["very hot"], ordinary+report["ordinary"]
	}
	assert.InEpsilon(t, 20_000, samples, 0.05)
	assert.InEpsilon(t, 1e6, ordinary, 0.05)
	assert.InEpsilon(t, 1e6, veryHot, 0.3)
	assert.InEpsilon(t, 400, reports, 0.3, "200 for each second's worth of requests")
}

func count(t *testing.T, rdb *redis.Client, args ...any) []int64 {
	t.Helper()
	hot, err := countScript.Run(t.Context(), rdb, []string{"levels", "announced"}, append([]any{4000}, args...)...).Int64Slice()
	require.NoError(t, err)
	return hot
}

// shift makes the partition look as if it had been written that much later.
func shift(t *testing.T, rdb *redis.Client, seconds float64) {
	for key, scale := range map[string]float64{"levels": 2, "announced": 1} {
		for _, member := range rdb.ZRange(t.Context(), key, 0, -1).Val() {
			require.NoError(t, rdb.ZIncrBy(t.Context(), key, scale*seconds, member).Err())
		}
	}
}

func TestCountingFadesAndOneReporterAnnounces(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	assert.Equal(t, []int64{1, 5000, 1}, count(t, rdb, "lukewarm", 1500, "hot", 2500))
	assert.Zero(t, count(t, rdb, "hot", 2500)[2], "it has been announced")
	shift(t, rdb, -1.5)
	assert.EqualValues(t, 1, count(t, rdb, "hot", 1500)[2], "it is due again, and stays hot below the threshold")
	shift(t, rdb, -10)
	assert.Empty(t, count(t, rdb, "hot", 1500))
	shift(t, rdb, 60)
	assert.Empty(t, count(t, rdb, "hot", 50), "the server's clock has stepped back")
}

func TestEverythingStoredIsBoundedAndExpires(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	var reports, news []any
	for i := range 5000 {
		reports, news = append(reports, i, 1e6), append(news, "1:"+strconv.Itoa(i))
	}
	count(t, rdb, reports...)
	require.NoError(t, announceScript.Run(t.Context(), rdb, []string{"list"}, news...).Err())
	for key, size := range map[string]int64{"levels": 2048, "announced": 2048, "list": maxKeys} {
		assert.Equal(t, size, rdb.ZCard(t.Context(), key).Val(), key)
		assert.Positive(t, rdb.PTTL(t.Context(), key).Val(), key)
	}
}

func TestAVersion1ListIsReadOnce(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	require.NoError(t, rdb.ZAdd(t.Context(), "heatsink:fleet1:shop:{18}:list",
		redis.Z{Score: 1798761600000001, Member: "6000:item:42"}, redis.Z{Score: 1, Member: "junk"}).Err())
	var heard []any
	m := New(Config{Threshold: 5000, Hot: func(key string, rate float64, _ time.Duration) { heard = append(heard, key, rate) }})
	x := &exchange{Member: m, ctx: t.Context(), send: rdb.Process, lists: []*target{{keys: []string{fleetdata.Key("shop", 0, "list")}}}}
	var c cursor
	require.NoError(t, x.read(&c))
	require.NoError(t, x.read(&c))
	assert.Equal(t, []any{"item:42", 6000.0}, heard)
}
