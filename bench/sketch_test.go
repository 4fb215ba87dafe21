package bench

import (
	"bufio"
	"compress/gzip"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/go-kratos/aegis/topk"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/sketch"
)

var traceFiles = flag.String("traces", "", "a glob of gzipped access traces, one key a line; the default is a synthetic one")

func readTrace(b *testing.B, path string) []string {
	file, err := os.Open(path)
	require.NoError(b, err)
	defer func() { require.NoError(b, file.Close()) }()
	text, err := gzip.NewReader(file)
	require.NoError(b, err)
	var keys []string
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		keys = append(keys, lines.Text())
	}
	require.NoError(b, lines.Err())
	return keys
}

func traces(b *testing.B) map[string][]string {
	if *traceFiles == "" {
		zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.05, 10, 1_000_000)
		keys := make([]string, 1_000_000)
		for i := range keys {
			keys[i] = strconv.FormatUint(zipf.Uint64(), 10)
		}
		return map[string][]string{"zipf": keys}
	}
	paths, err := filepath.Glob(*traceFiles)
	require.NoError(b, err)
	require.NotEmpty(b, paths, "no file matches -traces")
	all := map[string][]string{}
	for _, path := range paths {
		all[filepath.Base(path)] = readTrace(b, path)
	}
	return all
}

// grade counts a key as right if its true count reaches the 100th true count.
func grade(top []sketch.Item, truth map[string]int) (right, meanError float64) {
	counts := slices.Sorted(maps.Values(truth))
	for _, item := range top {
		if truth[item.Key] >= counts[len(counts)-100] {
			right++
		}
		meanError += math.Abs(float64(item.Count)/float64(truth[item.Key])-1) / float64(len(top))
	}
	return right, meanError
}

// BenchmarkSketch gives both sketches 8 KiB of counters for the top 100. Aegis
// runs with two rows and with four.
func BenchmarkSketch(b *testing.B) {
	for name, keys := range traces(b) {
		b.Run(name, func(b *testing.B) {
			truth := map[string]int{}
			for _, key := range keys {
				truth[key]++
			}
			var ours []*sketch.Sketch
			peers := map[string]topk.Topk{}
			aegis := func(rows uint32) contender {
				name := fmt.Sprintf("aegis%d", rows)
				return contender{name, func(int) {
					peer := topk.NewHeavyKeeper(100, 1024/rows, rows, 0.925, 0)
					for _, key := range keys {
						peer.Add(key, 1)
					}
					peers[name] = peer
				}}
			}
			compare(b, len(keys), contender{"heatsink", func(int) {
				s, err := sketch.New(sketch.Config{K: 100, Bytes: 8 << 10})
				require.NoError(b, err)
				for _, key := range keys {
					s.Add(key, 1)
				}
				ours = append(ours, s)
			}}, aegis(2), aegis(4))

			var rights, meanErrors []float64
			for _, s := range ours {
				right, meanError := grade(s.Top(), truth)
				rights, meanErrors = append(rights, right), append(meanErrors, meanError)
			}
			for name, peer := range peers {
				var top []sketch.Item
				for _, item := range peer.List() {
					top = append(top, sketch.Item{Key: item.Key, Count: uint64(item.Count)})
				}
				right, _ := grade(top, truth)
				b.ReportMetric(right, name+"-right")
			}
			b.ReportMetric(median(rights), "right")
			b.ReportMetric(slices.Min(rights), "fewest-right")
			b.ReportMetric(100*slices.Max(meanErrors), "worst-%error")
		})
	}
}
