package followers

import (
	"context"
	"net"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// info is the reply to INFO replication. ROLE would be cheaper, but it lacks the
// replication id, without which offsets cannot be compared.
type info string

func newInfoCmd(ctx context.Context) *redis.StringCmd {
	return redis.NewStringCmd(ctx, "info", "replication")
}

// position is a point in one history of a dataset. The zero position is in none.
type position struct {
	id     string
	offset int64
}

func (i info) field(name string) string {
	_, rest, _ := strings.Cut(string(i), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

func (i info) position() position {
	offset, err := strconv.ParseInt(i.field("master_repl_offset"), 10, 64)
	if err != nil {
		return position{}
	}
	return position{i.field("master_replid"), offset}
}

// following returns how far a follower has come. One that takes writes of its own
// is nowhere, and so is one that is hidden from clients.
func (i info) following() position {
	if i.field("master_link_status") != "up" || i.field("slave_read_only") != "1" || i.field("replica_announced") == "0" {
		return position{}
	}
	return i.position()
}

// followers returns the addresses of those that a primary streams to.
func (i info) followers() (addrs []string) {
	for line := range strings.Lines(string(i)) {
		_, list, _ := strings.Cut(strings.TrimSpace(line), ":")
		items := map[string]string{}
		for item := range strings.SplitSeq(list, ",") {
			name, value, _ := strings.Cut(item, "=")
			items[name] = value
		}
		// Tools that only tap the stream announce no port.
		if items["state"] == "online" && items["port"] != "0" {
			addrs = append(addrs, net.JoinHostPort(items["ip"], items["port"]))
		}
	}
	return addrs
}
