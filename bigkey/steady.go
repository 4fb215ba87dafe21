package bigkey

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

const slotsMoved = "slots moved during the scan, and their keys may have been missed"

// checkSteady looks, before and after a node's scan, for what hides keys without causing any error.
func (s *shardScan) checkSteady(ctx context.Context, c *deployment.Conn) error {
	for _, check := range []func(context.Context, *deployment.Conn) error{s.checkRole, s.checkSwaps, s.checkSlots, s.checkMigration} {
		if err := check(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// checkSame notes the gap if now is not the value that was first seen.
func (s *shardScan) checkSame(first *string, now, gap string) {
	s.update(func(*shardState) { *first = cmp.Or(*first, now) })
	if *first != now {
		s.gap("%s", gap)
	}
}

func (s *shardScan) checkRole(ctx context.Context, c *deployment.Conn) error {
	replica, err := c.IsReplica()
	if err != nil {
		return err
	}
	info, err := c.Info("replication")
	if err != nil {
		return err
	}
	failedOver := replica != s.state.Replica
	if s.layout.Kind == deployment.Sentinel {
		now, err := s.dialer.Discover(ctx)
		if err != nil {
			return err
		}
		failedOver = failedOver || !slices.ContainsFunc(now.Shards, func(shard deployment.Shard) bool {
			return shard.Master == s.shard.Master && shard.Addr == s.shard.Addr
		})
	}
	switch {
	case failedOver:
		s.gap("there was a failover during the scan")
	case info["master_link_status"] == "down":
		s.gap("the replica has lost its primary, so it may lack keys")
	}
	return nil
}

func (s *shardScan) checkSwaps(_ context.Context, c *deployment.Conn) error {
	swaps, known, err := c.Swaps()
	if err == nil && known {
		s.checkSame(&s.state.Swaps, strconv.FormatInt(swaps, 10), "databases were swapped during the scan")
	}
	return err
}

func (s *shardScan) checkSlots(_ context.Context, c *deployment.Conn) error {
	if len(s.shard.Slots) == 0 {
		return nil
	}
	shards, err := deployment.ClusterShards(c)
	if err == nil && !slices.ContainsFunc(shards, func(now deployment.Shard) bool {
		return now.Name() == s.shard.Name() && deployment.SharesID(now.IDs, s.shard.IDs)
	}) {
		s.gap(slotsMoved)
	}
	return err
}

// checkMigration asks the primary, as no other node knows of a slot that is on its way.
func (s *shardScan) checkMigration(ctx context.Context, c *deployment.Conn) (err error) {
	if len(s.shard.Slots) == 0 {
		return nil
	}
	if c.Addr != s.shard.Addr {
		if c, err = s.dialer.Dial(ctx, s.shard.Addr); err != nil {
			s.gap("its primary could not be asked whether slots are moving: %v", err)
			return nil
		}
		defer c.Close()
	}
	nodes, err := c.Do("CLUSTER", "NODES")
	if wire.Unavailable(err) {
		s.note("CLUSTER NODES is not available: a slot migration that was under way may have gone unseen")
		return nil
	}
	for line := range strings.Lines(nodes.Text) {
		fields := strings.Fields(line)
		if len(fields) < 7 || !strings.Contains(fields[2], "myself") {
			continue
		}
		// A slot in motion is in brackets. One that left and came back has raised the epoch.
		if strings.Contains(strings.Join(fields[7:], " "), "[") {
			s.gap(slotsMoved)
		}
		s.checkSame(&s.state.Epoch, fields[6], slotsMoved)
	}
	return err
}
