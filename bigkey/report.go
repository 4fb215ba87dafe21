package bigkey

import (
	"time"
)

const reportVersion = 1

// Report is what a scan found. It encodes to the JSON that [ReadReport] reads.
type Report struct {
	Version int `json:"version"`
	// Complete is false if a big key may be missing from Keys, and Reasons say why.
	Complete bool     `json:"complete"`
	Reasons  []string `json:"reasons"`
	// Notes are what else the scan could not do.
	Notes []string `json:"notes"`
	// ACL is the command that grants what the scan was denied.
	ACL string `json:"acl,omitempty"`

	Deployment Deployment `json:"deployment"`
	Thresholds Thresholds `json:"thresholds"`
	Pattern    string     `json:"pattern,omitempty"`
	// MorePatterns are those after the first, if the scan had several.
	MorePatterns []string  `json:"more_patterns,omitempty"`
	DB           *int      `json:"db,omitempty"`
	Keep         []string  `json:"keep,omitempty"`
	Started      time.Time `json:"started"`
	Finished     time.Time `json:"finished"`

	// Scanned is all keys that were measured. SCAN may give a key twice.
	Scanned Total `json:"scanned"`
	// Found counts the big keys that no Keep pattern accepts, listed or not.
	Found int64 `json:"found"`
	// Keys are the big keys, largest first.
	Keys      []Key    `json:"keys"`
	Patterns  []Group  `json:"patterns"`
	Histogram []Bucket `json:"histogram"`
	Shards    []Shard  `json:"shards"`
	// Skew is the largest shard's bytes over the mean; 1 is even.
	Skew   float64  `json:"skew"`
	Advice []string `json:"advice"`
}

// Deployment says which servers a report is of.
type Deployment struct {
	// Kind is "standalone", "sentinel" or "cluster".
	Kind    string `json:"kind"`
	Address string `json:"address"`
	// IDs are run, replication or node ids, by Sentinel master or else under "".
	IDs map[string][]string `json:"ids"`
	// Swaps is how often the scanned node had run SWAPDB, under the same names as IDs.
	Swaps map[string]int64 `json:"swaps,omitempty"`
}

// Total is a number of keys and their memory.
type Total struct {
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}

func (t *Total) add(other Total) { t.Keys, t.Bytes = t.Keys+other.Keys, t.Bytes+other.Bytes }

// Group is the keys whose names are alike but for their ids.
type Group struct {
	// Pattern is printable text with a star for each id. A lone star is the rest.
	Pattern string `json:"pattern"`
	Total
}

// Bucket is the keys of at least From bytes that fit no later Bucket.
type Bucket struct {
	From int64 `json:"from"`
	Total
}

// Shard is what was found on one node.
type Shard struct {
	Node string `json:"node"`
	// Name is a cluster shard's slots, or the name of a Sentinel's master.
	Name     string `json:"name,omitempty"`
	Replica  bool   `json:"replica"`
	Complete bool   `json:"complete"`
	BigKeys  int64  `json:"big_keys"`
	Total
}
