package heat

import (
	"slices"

	"github.com/heatsink/heatsink/internal/keyname"
)

// describe adds a key's type and size, as far as the node tells them. Neither
// command reads the value or counts as a use of the key.
func (n *nodeScan) describe(k *Key) {
	if n.conn.Select(k.DB) != nil {
		return
	}
	n.conn.Queue("TYPE", k.Name)
	n.conn.Queue("MEMORY", "USAGE", k.Name)
	replies, err := n.conn.Flush()
	if err != nil {
		return
	}
	if replies[0].Err() == nil {
		k.Type = keyname.Text(replies[0].Text)
	}
	if replies[1].Kind == ':' {
		k.Bytes = new(replies[1].Int)
	}
}

// locate gives a key that has only a name the first database that holds it. It
// reports false if that shows the key to be outside the scan.
func (n *nodeScan) locate(k *Key) bool {
	var holders []int
	for _, db := range n.databases() {
		probe := Key{Name: k.Name, DB: db}
		if n.describe(&probe); probe.Type != "" && probe.Type != "none" {
			holders = append(holders, db)
		}
	}
	if n.DB != nil {
		k.DB = *n.DB
		return len(holders) == 0 || slices.Contains(holders, k.DB)
	}
	k.DB = append(holders, 0)[0]
	return true
}

// databases returns those that may hold keys, or at least the first.
func (n *nodeScan) databases() []int {
	if n.dbs == nil {
		found, _ := n.conn.Databases()
		n.dbs = []int{0}
		for _, db := range found {
			if db.Index > 0 {
				n.dbs = append(n.dbs, db.Index)
			}
		}
	}
	return n.dbs
}
