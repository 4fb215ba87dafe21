package hotkeyscan

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	keys      = 1_000_000
	hotKey    = "key:77"
	hotShare  = 0.05
	valueSize = 64
	quietTurn = time.Second
)

var (
	turns    = flag.Int("turns", 7, "how often hotkeyscan runs; a figure is the median")
	patience = flag.Duration("patience", 15*time.Second, "how long redis-cli --hotkeys may take")
)

// load saturates a server with GETs. Its requests are made beforehand and its
// replies are not parsed, so that the server is the slower side.
type load struct {
	rdb       *redis.Client
	all, hots atomic.Int64
}

func startLoad(b *testing.B, s *redistest.Server, conns, depth int) *load {
	l := &load{rdb: s.Client(b)}
	var group sync.WaitGroup
	b.Cleanup(group.Wait)
	for c := range conns {
		random := rand.New(rand.NewPCG(1, uint64(c)))
		requests, hots := make([][]byte, 2*keys/conns/depth), make([]int64, 2*keys/conns/depth)
		for i := range len(requests) * depth {
			key := "key:" + strconv.Itoa(random.IntN(keys))
			if random.Float64() < hotShare {
				key = hotKey
				hots[i/depth]++
			}
			requests[i/depth] = wire.AppendCommand(requests[i/depth], "GET", key)
		}
		conn, err := net.Dial("tcp", s.Addr)
		require.NoError(b, err)
		context.AfterFunc(b.Context(), func() { _ = conn.Close() })
		group.Go(func() {
			replies := make([]byte, depth*len(fmt.Sprintf("$%d\r\n%*s\r\n", valueSize, valueSize, "")))
			for i := 0; ; i = (i + 1) % len(requests) {
				_, _ = conn.Write(requests[i]) // the read fails too
				if _, err := io.ReadFull(conn, replies); err != nil {
					return
				}
				l.all.Add(int64(depth))
				l.hots.Add(hots[i])
			}
		})
	}
	return l
}

// turn is what the load got done while something else ran.
type turn struct{ seconds, rate, hotRate, busy float64 }

func (l *load) during(b *testing.B, work func()) turn {
	processor := func() (seconds float64) {
		info := l.rdb.InfoMap(b.Context(), "cpu")
		for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
			part, err := strconv.ParseFloat(info.Item("CPU", field), 64)
			require.NoError(b, err)
			seconds += part
		}
		return seconds
	}
	used, all, hots, start := processor(), l.all.Load(), l.hots.Load(), time.Now()
	work()
	seconds := time.Since(start).Seconds()
	return turn{seconds, float64(l.all.Load()-all) / seconds, float64(l.hots.Load()-hots) / seconds, (processor() - used) / seconds}
}

// compare runs work between quiet turns, and reports the medians of what the load lost.
// The loss for each second of the server's processor time suffers less from other programs on the machine.
func (l *load) compare(b *testing.B, n int, work func(), check func(turn)) {
	quiet := func() turn { return l.during(b, func() { time.Sleep(quietTurn) }) }
	figures := map[string][]float64{}
	for before := quiet(); n > 0; n-- {
		t := l.during(b, work)
		check(t)
		after := quiet()
		for unit, figure := range map[string]float64{
			"s": t.seconds, "%lost": 100 - 200*t.rate/(before.rate+after.rate), "%busy": 100 * t.busy, "quiet-req/s": after.rate,
			"%lost-per-cpu": 100 - 200*t.rate/t.busy/(before.rate/before.busy+after.rate/after.busy),
		} {
			figures[unit] = append(figures[unit], figure)
		}
		before = after
	}
	for unit, values := range figures {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], unit)
	}
	b.ReportMetric(0, "ns/op")
	b.Logf("lost in each turn: %.1f%%", figures["%lost"])
}

func BenchmarkSaturated(b *testing.B) {
	program := filepath.Join(b.TempDir(), "hotkeyscan")
	build := exec.Command("go", "build", "-o", program, "./cmd/hotkeyscan")
	build.Dir = "../.."
	output, err := build.CombinedOutput()
	require.NoError(b, err, "%s", output)
	server, err := redistest.Binary()
	require.NoError(b, err)
	server, err = filepath.EvalSymlinks(server)
	require.NoError(b, err)
	redisCLI := filepath.Join(filepath.Dir(server), "redis-cli")

	// redis-cli --hotkeys needs this policy.
	s := redistest.Start(b, redistest.DebugArgs("--maxmemory-policy", "allkeys-lfu")...)
	require.NoError(b, s.Client(b).WithTimeout(time.Minute).Do(b.Context(), "DEBUG", "POPULATE", keys, "key", valueSize).Err())
	address := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(s.Port)}
	l := startLoad(b, s, 16, 32)

	b.Run("hotkeyscan", func(b *testing.B) {
		var worst float64
		l.compare(b, *turns, func() {
			output, err = exec.Command(program, append(address, "--format", "json")...).Output()
		}, func(t turn) {
			require.NoError(b, err)
			var report struct {
				Keys []struct {
					Key  string
					Rate float64 `json:"requests_per_second"`
				}
			}
			require.NoError(b, json.Unmarshal(output, &report))
			require.Equal(b, hotKey, report.Keys[0].Key)
			worst = max(worst, math.Abs(report.Keys[0].Rate/t.hotRate-1))
		})
		b.ReportMetric(100*worst, "%worst-rate-error")
	})
	b.Run("monitor", func(b *testing.B) {
		l.compare(b, 3, func() {
			ctx, cancel := context.WithTimeout(b.Context(), time.Second)
			defer cancel()
			_ = exec.CommandContext(ctx, redisCLI, append(address, "monitor")...).Run() // it ends by being killed
			err = ctx.Err()
		}, func(turn) { require.ErrorIs(b, err, context.DeadlineExceeded) })
	})
	b.Run("redis-cli", func(b *testing.B) {
		l.compare(b, 1, func() {
			ctx, cancel := context.WithTimeout(b.Context(), *patience)
			defer cancel()
			output, _ = exec.CommandContext(ctx, redisCLI, append(address, "--hotkeys")...).Output()
		}, func(turn) {
			finished := 0.0
			if bytes.Contains(output, []byte("summary")) {
				require.Contains(b, string(output), hotKey)
				finished = 1
			}
			b.ReportMetric(finished, "finished")
		})
	})
}
