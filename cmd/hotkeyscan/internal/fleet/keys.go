package fleet

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/wire"
)

// These are as in the script that counts.
const (
	fadeSeconds = 0.5
	holdSeconds = 3
	lastRank    = "2047"
)

// Key is one that the fleet's processes have sampled in the last seconds.
type Key struct {
	Name string
	Rate float64 // requests a second, with those answered from memory
	Hot  bool    // for the whole fleet
}

// Keys returns them hottest first.
func (f *Fleet) Keys() ([]Key, error) {
	found := make([][]Key, len(f.nodes))
	err := f.each(func(i int, n *node) error {
		for _, partition := range n.partitions {
			n.conn.Queue("ZREVRANGE", fleetdata.Key(f.Name, partition, fleetdata.Levels), "0", lastRank, "WITHSCORES")
			n.conn.Queue("ZREVRANGE", fleetdata.Key(f.Name, partition, fleetdata.Announced), "0", lastRank, "WITHSCORES")
		}
		now := float64(n.conn.Now().UnixMicro()) / 1e6
		replies, err := n.conn.Batch(context.Background())
		if err = cmp.Or(err, wire.FirstErr(replies)); err != nil {
			return err
		}
		for pair := range slices.Chunk(replies, 2) {
			announced := scores(pair[1])
			for name, level := range scores(pair[0]) {
				// A score from the future is of a clock that has stepped back.
				rate := math.Round(math.Exp(level-max(now, announced[""])/fadeSeconds) / fadeSeconds)
				if rate >= 1 && rate < 1e12 {
					found[i] = append(found[i], Key{name, rate, now-announced[name] < holdSeconds})
				}
			}
		}
		return nil
	})
	// Processes with and without shards count the same key in different places.
	sums := map[string]Key{}
	for _, k := range slices.Concat(found...) {
		sums[k.Name] = Key{k.Name, k.Rate + sums[k.Name].Rate, k.Hot || sums[k.Name].Hot}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Name, b.Name))
	}), err
}

func scores(reply wire.Reply) map[string]float64 {
	all := map[string]float64{}
	for i := 0; i < len(reply.Items); i += 2 {
		all[reply.At(i).Text], _ = strconv.ParseFloat(reply.At(i+1).Text, 64) // the server wrote it
	}
	return all
}
