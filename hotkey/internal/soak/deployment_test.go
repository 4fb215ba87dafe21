package soak

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

// deployment is servers, a client that reaches them through proxies, and the
// faults that are particular to them.
type deployment struct {
	t       *testing.T
	admins  map[*redistest.Server]*redis.Client
	proxies map[string]*redistest.Proxy
	cutter  redistest.Cutter

	client    redis.UniversalClient
	outside   func() redis.Cmdable
	primaries func() []*redistest.Server
	faults    map[string]func(*run)
}

// Short timeouts keep the callers coming back during a fault.
const timeout = 300 * time.Millisecond

func newDeployment(t *testing.T, servers ...*redistest.Server) *deployment {
	d := &deployment{t: t, admins: map[*redistest.Server]*redis.Client{}, proxies: map[string]*redistest.Proxy{}}
	for _, s := range servers {
		d.admins[s], d.proxies[s.Addr] = s.Client(t), redistest.StartProxy(t, s)
	}
	return d
}

func (d *deployment) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if proxy := d.proxies[addr]; proxy != nil {
		addr = proxy.Addr
	}
	return d.cutter.Dial(ctx, network, addr)
}

func (d *deployment) do(s *redistest.Server, args ...any) {
	redistest.Await(d.t, "the server takes "+args[0].(string), func() bool { return d.admins[s].Do(bg, args...).Err() == nil })
}

func (d *deployment) awaitRole(s *redistest.Server, role string) {
	redistest.Await(d.t, "the server is a "+role, func() bool { return strings.Contains(d.admins[s].Info(bg, "replication").Val(), "role:"+role) })
}

func sentinelDeployment(t *testing.T) *deployment {
	s := redistest.StartSentinel(t)
	d := newDeployment(t, s.Primary, s.Replica)
	// Only the test fails over, so that it knows where the primary is.
	require.NoError(t, s.Sentinel.Client(t).Do(bg, "sentinel", "set", redistest.MasterName, "down-after-milliseconds", 60_000, "failover-timeout", 2000).Err())
	opts := s.Options()
	opts.Dialer, opts.ReadTimeout = d.dial, timeout
	d.client = redistest.Closing(t, redis.NewFailoverClient(opts))
	d.outside = func() redis.Cmdable { return d.admins[s.Primary] }
	d.primaries = func() []*redistest.Server { return []*redistest.Server{s.Primary} }
	d.faults = map[string]func(*run){
		"SWAPDB": func(r *run) {
			r.wipe(func() {
				d.do(s.Primary, "eval", "redis.call('select', 1) return redis.call('flushdb')", 0)
				d.do(s.Primary, "swapdb", 0, 1)
			})
		},
		"Sentinel failover": func(r *run) {
			r.failovers.Add(1)
			defer r.failovers.Add(1)
			r.failOver(s.Primary, s.Replica, func() {
				s.Failover(t)
				s.Primary, s.Replica = s.Replica, s.Primary
			})
			r.hold()
			host, port, _ := net.SplitHostPort(s.Primary.Addr)
			d.do(s.Replica, "replicaof", host, port)
		},
	}
	return d
}

func clusterDeployment(t *testing.T) *deployment {
	c := redistest.StartCluster(t, 3, 1, "--cluster-node-timeout", "60000")
	d := newDeployment(t, slices.Concat(c.Primaries, c.Replicas)...)
	newClient := func(opts *redis.ClusterOptions) *redis.ClusterClient {
		opts.Addrs = c.Addrs()
		return redistest.Closing(t, redis.NewClusterClient(opts))
	}
	d.client = newClient(&redis.ClusterOptions{Dialer: d.dial, ReadTimeout: timeout})
	outside := newClient(&redis.ClusterOptions{ReadTimeout: time.Minute})
	d.outside = func() redis.Cmdable { return outside }
	d.primaries = func() []*redistest.Server { return c.Primaries }
	agree := func() {
		redistest.Await(t, "the nodes agree", func() bool {
			owners := map[string]bool{}
			for _, admin := range d.admins {
				info := admin.ClusterInfo(bg).Val()
				if !strings.Contains(info, "cluster_state:ok") {
					return false
				}
				// A node that takes slots without knowing the latest epoch can lose them again, keys and all.
				layout := regexp.MustCompile(`cluster_current_epoch:\d+`).FindAllString(info, 1)
				for _, slots := range admin.ClusterSlots(bg).Val() {
					layout = append(layout, strconv.Itoa(slots.Start)+slots.Nodes[0].Addr)
				}
				owners[strings.Join(slices.Sorted(slices.Values(layout)), " ")] = true
			}
			return len(owners) == 1
		})
	}
	d.faults = map[string]func(*run){
		"slot migration": func(r *run) {
			agree()
			for _, k := range r.keys {
				from := slices.Index(c.Primaries, c.Owner(t, k.name))
				c.MoveSlot(t, k.name, c.Primaries[(from+1)%3])
				agree()
			}
		},
		"cluster failover": func(r *run) {
			agree()
			old, next := c.Primaries[0], c.Replicas[0]
			r.failOver(old, next, func() {
				old.Kill()
				d.do(next, "cluster", "failover", "takeover")
				d.awaitRole(next, "master")
				c.Primaries[0], c.Replicas[0] = next, old
				old.RestartEmpty(t)
				d.awaitRole(old, "slave")
				agree()
			})
		},
	}
	return d
}

// commonFaults each hit one primary.
func commonFaults(d *deployment, pick func() *redistest.Server) map[string]func(*run) {
	onLink := func(fault func(*redistest.Proxy)) func(*run) {
		return func(r *run) {
			proxy := d.proxies[pick().Addr]
			fault(proxy)
			r.hold()
			proxy.Delay(0)
			proxy.Reset()
		}
	}
	flushAll := func() {
		for _, s := range d.primaries() {
			d.do(s, "flushall")
		}
	}
	return map[string]func(*run){
		"silent link":  onLink((*redistest.Proxy).Silence),
		"cut link":     onLink((*redistest.Proxy).Refuse),
		"delayed link": onLink(func(p *redistest.Proxy) { p.Delay(maxStale / 3) }),
		"links cut in mid-batch": func(r *run) {
			d.cutter.SetRule(tearReplies)
			r.hold()
			d.cutter.SetRule(nil)
		},
		"CLIENT KILL": func(*run) { d.do(pick(), "client", "kill", "type", "normal") },
		"pause":       func(*run) { d.do(pick(), "client", "pause", (3 * maxStale).Milliseconds()) },
		"FLUSHALL":    func(r *run) { r.wipe(flushAll) },
		"restart": func(r *run) {
			r.wipe(func() {
				pick().RestartEmpty(d.t)
				flushAll()
			})
		},
	}
}
