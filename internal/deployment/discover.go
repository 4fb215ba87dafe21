// Package deployment finds the servers behind an address, be it a single one, a
// Sentinel or a cluster, and gives paced connections to them.
package deployment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

// Kind is how a deployment is laid out.
type Kind string

// The kinds, as servers name them.
const (
	Standalone Kind = "standalone"
	Sentinel   Kind = "sentinel"
	Cluster    Kind = "cluster"
)

// Map is a deployment at one moment.
type Map struct {
	Kind   Kind
	Shards []Shard
	// Hidden is why a cluster did not list its nodes. The only shard is then the node that was asked.
	Hidden error
}

// Shard is a primary and its replicas.
type Shard struct {
	Master   string // its name under Sentinel
	Addr     string // of the primary; for Standalone, of the server that was named, whatever its role
	Replicas []string
	Slots    [][2]int // first and last, in order
	IDs      []string // ids that no other deployment has

	runIDs map[string]string // by address, as far as a Sentinel knows them
}

// Name tells a shard from the others, whichever node is its primary.
func (s Shard) Name() string {
	ranges := make([]string, len(s.Slots))
	for i, r := range s.Slots {
		ranges[i] = fmt.Sprintf("%d-%d", r[0], r[1])
	}
	return s.Master + strings.Join(ranges, ",")
}

// Discover asks the server at the Dialer's address, or else at one of the
// fallbacks, what it is part of.
func (d *Dialer) Discover(ctx context.Context, fallbacks ...string) (*Map, error) {
	c, err := d.dial(ctx, d.Addr, d.greetAny)
	for ; err != nil && len(fallbacks) > 0; fallbacks = fallbacks[1:] {
		c, err = d.dial(ctx, fallbacks[0], d.greetAny)
	}
	if err != nil {
		return nil, err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, c.Close)()
	if d.MasterName != "" && c.Kind != Sentinel {
		return nil, fmt.Errorf("a master name was given, but %s is not a Sentinel", c.Addr)
	}
	m := &Map{Kind: c.Kind}
	switch c.Kind {
	case Sentinel:
		m.Shards, err = sentinelShards(c, d.MasterName)
	case Cluster:
		if m.Shards, err = ClusterShards(c); wire.Unavailable(err) {
			m.Shards, m.Hidden, err = []Shard{{Addr: c.Addr}}, err, nil
		}
	default:
		m.Kind = Standalone
		m.Shards, err = standaloneShard(c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Addr, err)
	}
	return m, nil
}

// greetAny logs in to a server of unknown kind. A Sentinel often has no
// password though the servers behind it do, so it may refuse theirs.
func (d *Dialer) greetAny(c *Conn) error {
	var refused, err error
	for _, login := range slices.Compact([]Login{cmp.Or(d.SentinelLogin, d.Login), d.Login}) {
		failed := c.login(login)
		if c.Kind, _, err = c.hello(); err == nil && (c.Kind == Sentinel || failed == nil && login == d.Login) {
			return nil
		}
		refused = cmp.Or(refused, failed)
	}
	return cmp.Or(refused, err)
}

func standaloneShard(c *Conn) ([]Shard, error) {
	info, err := c.Info("default")
	// Not master_replid2: a copy that was split off for testing keeps that one.
	s := Shard{Addr: c.Addr, IDs: withoutEmpty(info["run_id"], info["master_replid"])}
	for i := range info.Int("connected_slaves") {
		field := "slave" + strconv.FormatInt(i, 10)
		if info.Part(field, "state") == "online" && info["role"] == "master" {
			s.Replicas = append(s.Replicas, net.JoinHostPort(info.Part(field, "ip"), info.Part(field, "port")))
		}
	}
	return []Shard{s}, err
}

func sentinelShards(c *Conn, only string) ([]Shard, error) {
	masters, err := c.Do("SENTINEL", "MASTERS")
	if err != nil {
		return nil, err
	}
	myID, _ := c.Do("SENTINEL", "MYID")
	var shards []Shard
	for _, master := range masters.Items {
		name := master.Field("name").Text
		if only != "" && name != only {
			continue
		}
		// During a failover this names the new primary some time before MASTERS does.
		addr, err := c.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
		if err != nil {
			return nil, err
		}
		replicas, err := c.Do("SENTINEL", "REPLICAS", name)
		if err != nil {
			return nil, err
		}
		s := Shard{Master: keyname.Text(name), Addr: net.JoinHostPort(addr.At(0).Text, addr.At(1).Text)}
		s.IDs = withoutEmpty(master.Field("runid").Text)
		s.runIDs = map[string]string{instanceAddr(master): master.Field("runid").Text}
		// For a moment after a failover, the Sentinel knows no run id.
		if myID.Kind == '$' {
			s.IDs = append(s.IDs, myID.Text+"/"+s.Master)
		}
		for _, replica := range replicas.Items {
			s.runIDs[instanceAddr(replica)] = replica.Field("runid").Text
			if replica.Field("master-link-status").Text == "ok" && !strings.Contains(replica.Field("flags").Text, "down") {
				s.Replicas = append(s.Replicas, instanceAddr(replica))
				s.IDs = append(s.IDs, withoutEmpty(replica.Field("runid").Text)...)
			}
		}
		shards = append(shards, s)
	}
	if len(shards) == 0 {
		return nil, errors.New(strings.TrimSpace("the Sentinel watches no master " + keyname.Text(only)))
	}
	slices.SortFunc(shards, func(a, b Shard) int { return strings.Compare(a.Master, b.Master) })
	return shards, nil
}

// instanceAddr returns the address in a Sentinel's description of a server.
func instanceAddr(instance wire.Reply) string {
	return net.JoinHostPort(instance.Field("ip").Text, instance.Field("port").Text)
}

// ClusterShards returns a cluster as one of its nodes sees it, ordered by slot.
func ClusterShards(c *Conn) ([]Shard, error) {
	reply, err := c.Do("CLUSTER", "SLOTS")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(reply.Items, func(a, b wire.Reply) int { return cmp.Compare(a.At(0).Int, b.At(0).Int) })
	ownHost, _, _ := net.SplitHostPort(c.Addr)
	var shards []Shard
	for _, slots := range reply.Items {
		var s Shard
		for i := 2; i < len(slots.Items); i++ {
			node := slots.Items[i]
			// A node that has no address of its own is reached the way we reached this one.
			addr := net.JoinHostPort(cmp.Or(node.At(0).Text, ownHost), strconv.FormatInt(node.At(1).Int, 10))
			s.IDs = append(s.IDs, withoutEmpty(node.At(2).Text)...)
			if i == 2 {
				s.Addr = addr
			} else {
				s.Replicas = append(s.Replicas, addr)
			}
		}
		at := slices.IndexFunc(shards, func(known Shard) bool { return known.Addr == s.Addr })
		if at < 0 {
			at, shards = len(shards), append(shards, s)
		}
		shards[at].Slots = append(shards[at].Slots, [2]int{int(slots.At(0).Int), int(slots.At(1).Int)})
	}
	if len(shards) == 0 {
		return nil, errors.New("the cluster has no slots assigned")
	}
	return shards, nil
}

func withoutEmpty(ids ...string) []string {
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// Unassigned returns how many slots of a cluster have no node.
func (m *Map) Unassigned() int {
	if m.Kind != Cluster || m.Hidden != nil {
		return 0
	}
	missing := SlotCount
	for _, s := range m.Shards {
		for _, r := range s.Slots {
			missing -= r[1] - r[0] + 1
		}
	}
	return missing
}
