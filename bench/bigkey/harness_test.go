package bigkey

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

// rounds is how often each contender runs, in turns; a figure is the median.
const rounds = 3

// build compiles the command as users get it.
func build(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "bigkeyscan")
	cmd := exec.Command("go", "build", "-o", path, "./cmd/bigkeyscan")
	cmd.Dir, cmd.Env = "../..", append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	require.NoError(b, err, "%s", output)
	return path
}

// redisCLI returns the client that came with the server, and whether it has --count.
func redisCLI(b *testing.B) (path string, hasCount bool) {
	server, err := redistest.Binary()
	require.NoError(b, err)
	server, err = filepath.EvalSymlinks(server)
	require.NoError(b, err)
	path = filepath.Join(filepath.Dir(server), "redis-cli")
	help, _ := exec.Command(path, "--help").CombinedOutput()
	return path, strings.Contains(string(help), "--count")
}

// command returns a function that runs a program against the server.
func command(b *testing.B, s *redistest.Server, program string, args ...string) func() {
	return func() {
		output, err := exec.Command(program, append([]string{"-h", "127.0.0.1", "-p", strconv.Itoa(s.Port)}, args...)...).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
}

func client(b *testing.B, s *redistest.Server) *redis.Client {
	return redistest.Closing(b, redis.NewClient(&redis.Options{Addr: s.Addr, ReadTimeout: time.Minute}))
}

// repeat runs a Lua statement for i from 1 to n.
func repeat(b *testing.B, rdb *redis.Client, n int, statement string) {
	const step = 250_000
	for first := 1; first <= n; first += step {
		script := "for i = ARGV[1], ARGV[2] do " + statement + " end return 0"
		require.NoError(b, rdb.Eval(b.Context(), script, nil, first, min(first+step-1, n)).Err())
	}
}

func timed(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// inTurns returns each contender's median seconds.
func inTurns(contenders map[string]func()) map[string]float64 {
	times := map[string][]float64{}
	for range rounds {
		for name, run := range contenders {
			times[name] = append(times[name], timed(run))
		}
	}
	medians := map[string]float64{}
	for name, seconds := range times {
		medians[name] = median(seconds)
	}
	return medians
}

// latencies are another client's waits, in order of length.
type latencies []time.Duration

func (l latencies) ms(quantile float64) float64 {
	return l[int(quantile*float64(len(l)-1))].Seconds() * 1000
}

// bystand sends a GET about every millisecond while work runs. It does not wait
// in a tight loop, which would fill the sample with the moments between batches.
func bystand(b *testing.B, rdb *redis.Client, work func()) latencies {
	require.NoError(b, rdb.Ping(b.Context()).Err())
	stop, result := make(chan struct{}), make(chan latencies, 1)
	go func() {
		var waits latencies
		for tick := time.Tick(time.Millisecond); ; {
			start := time.Now()
			rdb.Get(b.Context(), "bystander")
			waits = append(waits, time.Since(start))
			select {
			case <-tick:
			case <-stop:
				slices.Sort(waits)
				result <- waits
				return
			}
		}
	}()
	func() {
		defer close(stop)
		work()
	}()
	return <-result
}

// processorSeconds is what the server has used so far.
func processorSeconds(b *testing.B, rdb *redis.Client) (total float64) {
	info := rdb.InfoMap(b.Context(), "cpu")
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		seconds, err := strconv.ParseFloat(info.Item("CPU", field), 64)
		require.NoError(b, err)
		total += seconds
	}
	return total
}

// once runs a benchmark that does its own rounds, and drops the meaningless ns/op.
func once(b *testing.B, name string, run func(b *testing.B)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			run(b)
		}
		b.ReportMetric(0, "ns/op")
	})
}
