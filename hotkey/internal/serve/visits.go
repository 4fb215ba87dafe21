package serve

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
)

// Visited is a node with its share of a key's latest requests that reached Redis.
type Visited struct {
	Addr  string
	Share float64
}

// visits counts a key's requests by the node that took them. Only the hook on a
// node can tell, since the client picks among a primary's replicas by itself.
type visits struct {
	used  atomic.Bool
	mu    sync.Mutex
	nodes []Visited // with fading counts for shares; "" is the primary
}

// visit notes that the node of q, which may be nil, takes cmds.
func (n Node) visit(q *batch.Queue, cmds ...redis.Cmder) {
	if q == nil {
		return
	}
	for _, cmd := range cmds {
		r := parse(cmd)
		for i := range r.counted() {
			if k := n.hotKey(r, i); k != nil {
				k.State.visits.add(q.Options.Addr)
			}
		}
	}
}

func (v *visits) add(addr string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if i := slices.IndexFunc(v.nodes, func(node Visited) bool { return node.Addr == addr }); i >= 0 {
		v.nodes[i].Share++
		return
	}
	v.nodes = append(v.nodes, Visited{addr, 1})
	v.used.Store(true)
}

// addToPrimary counts a read that a fill has made for its caller.
func (v *visits) addToPrimary() {
	if v.used.Load() {
		v.add("")
	}
}

// fade is called at each Tick. A node is forgotten once it is negligible beside the others.
func (v *visits) fade() {
	const kept, negligible = 0.9, 0.001
	if !v.used.Load() {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if total := v.total(); total > 1 {
		v.nodes = slices.DeleteFunc(v.nodes, func(node Visited) bool { return node.Share < negligible*total })
		for i := range v.nodes {
			v.nodes[i].Share *= kept
		}
	}
}

func (v *visits) total() (sum float64) {
	for _, node := range v.nodes {
		sum += node.Share
	}
	return sum
}

func (v *visits) shares() (shares []Visited) {
	v.mu.Lock()
	defer v.mu.Unlock()
	total := v.total()
	for _, node := range v.nodes {
		if node.Addr != "" {
			shares = append(shares, Visited{node.Addr, node.Share / total})
		}
	}
	return shares
}
