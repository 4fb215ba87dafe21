package heat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	// newCounter is the LFU counter of a key that has been read once.
	newCounter = 6
	scanCount  = "500"
)

// readCounters walks the keys until end, and keeps those with the highest LFU counters.
func (n *nodeScan) readCounters(ctx context.Context, end time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, end)
	defer cancel()
	if policy := n.meter.first["maxmemory_policy"]; policy != "" && !strings.HasSuffix(policy, "-lfu") {
		return wire.Error("the maxmemory-policy is " + keyname.Text(policy))
	}
	dbs := n.databases()
	if n.DB != nil {
		dbs = []int{*n.DB}
	}
	var read int
	for _, db := range dbs {
		err := n.conn.Select(db)
		for cursor := ""; err == nil && cursor != "0"; {
			var names []string
			if cursor, names, err = n.nextNames(ctx, cursor); err == nil {
				err = n.keepHighest(ctx, db, names)
				read += len(names)
			}
		}
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("the time ran out after the LFU counters of %d keys; a longer --duration reads them all", read)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (n *nodeScan) nextNames(ctx context.Context, cursor string) (next string, names []string, err error) {
	page, err := n.conn.Paced(ctx, "SCAN", cmp.Or(cursor, "0"), "COUNT", scanCount)
	n.meter.own++
	return page.At(0).Text, page.At(1).Texts(), err
}

func (n *nodeScan) keepHighest(ctx context.Context, db int, names []string) error {
	for _, name := range names {
		n.conn.Queue("OBJECT", "FREQ", name)
	}
	replies, err := n.conn.Batch(ctx)
	n.meter.own += int64(len(replies))
	for i, reply := range replies {
		if err := reply.Err(); err != nil && !wire.KeyDenied(err) && !wire.Redirected(err) {
			return err
		}
		// SCAN may return a key twice.
		if reply.Int > newCounter && !slices.ContainsFunc(n.keys, func(k Key) bool { return k.DB == db && k.Name == names[i] }) {
			at, _ := slices.BinarySearchFunc(n.keys, reply.Int, func(k Key, counter int64) int { return cmp.Compare(counter, k.Counter) })
			n.keys = slices.Insert(n.keys, at, Key{Name: names[i], DB: db, Method: LFU, Counter: reply.Int})
			n.keys = n.keys[:min(len(n.keys), n.Top)]
		}
	}
	return err
}
