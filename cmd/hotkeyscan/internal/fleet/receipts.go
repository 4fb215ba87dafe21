package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/heatsink/heatsink/internal/fleetdata"
)

// Processes are the latest receipts of those that follow the fleet's rules.
type Processes []fleetdata.Receipt

// Processes returns those that have been heard of lately.
func (f *Fleet) Processes() (Processes, error) {
	found := make([][]string, len(f.nodes))
	err := f.each(func(i int, n *node) error {
		since := strconv.FormatInt(n.conn.Now().Add(-fleetdata.ReceiptLife).Unix(), 10)
		for _, partition := range n.partitions {
			reply, err := n.conn.Do("ZRANGEBYSCORE", fleetdata.Key(f.Name, partition, fleetdata.Receipts), since, "+inf",
				"LIMIT", "0", strconv.Itoa(fleetdata.MaxReceipts))
			if err != nil {
				return err
			}
			found[i] = append(found[i], reply.Texts()...)
		}
		return nil
	})
	latest := map[string]fleetdata.Receipt{}
	for _, text := range slices.Concat(found...) {
		if r, ok := fleetdata.ParseReceipt(text); ok && r.Number > latest[r.Process].Number {
			latest[r.Process] = r
		}
	}
	return slices.Collect(maps.Values(latest)), err
}

// Count returns how many processes have made what of a bulletin.
func (all Processes) Count(serial int64) map[fleetdata.Outcome]int {
	counts := map[fleetdata.Outcome]int{}
	for _, r := range all {
		if r.Serial == serial {
			counts[r.Outcome]++
		}
	}
	return counts
}

// Layout reports whether the processes have shards. It fails if they use a Ring
// with more shards than the Address has.
func (f *Fleet) Layout(all Processes) (sharded bool, err error) {
	ring := 0
	for _, r := range all {
		ring = max(ring, r.RingShards)
	}
	if ring > len(f.Dialers) {
		return false, fmt.Errorf("the fleet's processes use a Ring of at least %d shards; name each of the others with --shard HOST:PORT", ring)
	}
	return f.cluster || ring > 0 || len(f.Dialers) > 1, nil
}
