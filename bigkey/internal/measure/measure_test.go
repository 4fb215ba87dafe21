package measure

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/redistest"
	"github.com/heatsink/heatsink/internal/wire"
)

func connect(t *testing.T, addr string, share float64) *deployment.Conn {
	c, err := (&deployment.Dialer{Timeout: time.Minute, Share: share}).Dial(t.Context(), addr)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func do(t *testing.T, c *deployment.Conn, args ...string) (int64, string) {
	reply, err := c.Do(args...)
	require.NoError(t, err)
	return reply.Int, reply.Text
}

// The keys are the densest that each encoding allows, at the sizes where its tables are fullest.
func TestBoundsHold(t *testing.T) {
	const fill = `for i = 1, ARGV[1] do
		local m = string.char(65 + i % 190, math.floor(i / 190))
		redis.call('HSET', 'hash', m, '') redis.call('SADD', 'set', m) redis.call('SADD', 'ints', i)
		redis.call('ZADD', 'zset', 0, m) redis.call('RPUSH', 'list', 1) redis.call('XADD', 'stream', '0-' .. i, '', '')
	end`
	for _, perUnit := range []string{"1", "10000"} {
		s := redistest.Start(t, "--hash-max-ziplist-entries", perUnit, "--zset-max-ziplist-entries", perUnit, "--set-max-intset-entries", perUnit,
			"--list-max-ziplist-size", perUnit, "--stream-node-max-entries", perUnit)
		c := connect(t, s.Addr, 1)
		if perUnit == "1" {
			_, _ = c.Do("CONFIG", "SET", "set-max-listpack-entries", perUnit) // from Redis 7.2 on
		}
		for _, n := range []int64{defaultSamples + 1, firstSamples + 1, 1792, 2048} {
			do(t, c, "FLUSHALL")
			do(t, c, "EVAL", fill, "0", strconv.FormatInt(n, 10))
			for _, name := range []string{"hash", "set", "ints", "zset", "list", "stream"} {
				var k Key
				k.Bytes, _ = do(t, c, "MEMORY", "USAGE", name, "SAMPLES", "1")
				assert.GreaterOrEqual(t, new(Meter).maxElements(c, &k), n, name)
				_, k.Type = do(t, c, "TYPE", name)
				_, k.encoding = do(t, c, "OBJECT", "ENCODING", name)
				assert.GreaterOrEqual(t, new(Meter).maxElements(c, &k), n, "%+v", k)
				if perUnit == "1" {
					assert.False(t, covers(n-1, k.Bytes), "%d elements in %+v", n, k)
				}
			}
		}
	}
}

func TestHeavyKeysAreMeasuredAFewAtATime(t *testing.T) {
	c := connect(t, redistest.Start(t).Addr, 1)
	do(t, c, "EVAL", `for i = 1, 4000 do redis.call('SADD', '0', 'm' .. i) end for i = 1, 59 do redis.call('COPY', '0', i) end`, "0")
	var keys []*Key
	for i := range 60 {
		keys = append(keys, &Key{Name: strconv.Itoa(i), Type: "set", Bytes: 4000 * minUnitBytes})
	}
	s, unread, mostUnread := resampleStep(c), 0, 0
	commands, read := s.commands, s.read
	s.commands = func(k *Key) [][]string { unread++; mostUnread = max(mostUnread, unread); return commands(k) }
	s.read = func(k *Key, replies []wire.Reply) { unread--; read(k, replies) }
	require.NoError(t, s.run(t.Context(), c, keys))
	assert.Equal(t, 3, mostUnread)
}

// Raised thresholds can leave a key in doubt that takes tens of milliseconds to walk.
func TestAKeyThatIsSlowToWalkIsWalkedOnlyUnpaced(t *testing.T) {
	s := redistest.Start(t)
	unpaced := connect(t, s.Addr, 1)
	do(t, unpaced, "EVAL", `redis.call('SADD', 'k', string.rep('x', 1e6)) for i = 1, 600000 do redis.call('SADD', 'k', 'm' .. i) end`, "0")
	exact, _ := do(t, unpaced, "MEMORY", "USAGE", "k", "SAMPLES", "0")
	meter := Meter{MinSize: exact, MinElements: 1 << 40}

	keys := []Key{{Name: "k"}}
	require.NoError(t, meter.Measure(t.Context(), unpaced, keys))
	assert.Equal(t, []any{true, true, exact}, []any{keys[0].Big, keys[0].Exact, keys[0].Bytes})

	if sampled, _ := do(t, unpaced, "MEMORY", "USAGE", "k"); sampled == exact {
		t.Skip("the server keeps exact sizes, so nothing is slow")
	}
	keys = []Key{{Name: "k"}}
	require.NoError(t, meter.Measure(t.Context(), connect(t, s.Addr, 0.9), keys))
	assert.Equal(t, []bool{true, false}, []bool{keys[0].Unsure, keys[0].Big})
}
