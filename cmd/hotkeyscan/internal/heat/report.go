package heat

import (
	"encoding/json"
	"time"

	"github.com/heatsink/heatsink/internal/keyname"
)

// Version is that of a Report's JSON.
const Version = 1

// Method is a way to find hot keys.
type Method string

// The methods, best first.
const (
	HotKeys Method = "hotkeys"
	Monitor Method = "monitor"
	LFU     Method = "lfu"
)

// Methods lists them all.
var Methods = []Method{HotKeys, Monitor, LFU}

// Report is what one scan saw. Rates are for one second, and shares from 0 to 1.
// All text but a Key's Name is safe to print.
type Report struct {
	Version  int       `json:"version"`
	Address  string    `json:"address"`
	Kind     string    `json:"kind"`
	Started  time.Time `json:"started"`
	Seconds  float64   `json:"seconds"`
	Complete bool      `json:"complete"`
	// Reasons say why the report is not complete, and what would help.
	Reasons  []string  `json:"reasons,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Nodes    []Node    `json:"nodes"` // busiest first
	Keys     []Key     `json:"keys"`  // hottest first, as are the next two
	Tags     []Tag     `json:"tags"`
	Patterns []Pattern `json:"patterns"`
}

// Node is a server and its load.
type Node struct {
	Addr    string `json:"node"`
	Master  string `json:"master,omitempty"` // its name under Sentinel
	Replica bool   `json:"replica"`
	// Methods is empty if the node's keys could not be seen.
	Methods []Method `json:"methods"`
	// Sampled is how many commands MONITOR showed.
	Sampled int `json:"sampled"`
	// Load is nil without INFO.
	Load *Load `json:"load"`
}

// Load is from a server's own counters.
type Load struct {
	Rate     float64 `json:"requests_per_second"`
	CPU      float64 `json:"cpu"` // of one core, by the thread that runs commands
	BytesIn  float64 `json:"bytes_in_per_second"`
	BytesOut float64 `json:"bytes_out_per_second"`
	Clients  int64   `json:"clients"`
}

// Key is a key on one node.
type Key struct {
	// Name is the exact bytes; it is not safe to print.
	Name   string `json:"-"`
	ID     string `json:"id"`
	Node   string `json:"node"`
	DB     int    `json:"db"`
	Method Method `json:"method"`

	// Rate and Share, of the node's requests, are 0 if the method cannot tell.
	Rate  float64 `json:"requests_per_second,omitempty"`
	Share float64 `json:"share,omitempty"`
	// Rough says that they were not counted, but inferred from what the key costs.
	Rough bool `json:"rough,omitempty"`
	*Traffic

	// CPUShare and NetShare are from HOTKEYS.
	CPUShare float64 `json:"cpu_share,omitempty"`
	NetShare float64 `json:"net_share,omitempty"`
	// Counter is the key's LFU counter.
	Counter int64 `json:"lfu_counter,omitempty"`

	// Type is "none" for a key that does not exist, and "" if it is not known.
	Type  string `json:"type,omitempty"`
	Bytes *int64 `json:"bytes"`
}

// Traffic is what only MONITOR tells of a key.
type Traffic struct {
	Reads    float64 `json:"reads_per_second"`
	Writes   float64 `json:"writes_per_second"`
	Sampled  int     `json:"sampled"`
	Commands []Part  `json:"commands"`
	Clients  []Part  `json:"clients"`
}

// Part is the requests for a key of one command or one client.
type Part struct {
	Name string  `json:"name"`
	Rate float64 `json:"requests_per_second"`
}

// Tag is the keys of a node that share a hash tag.
type Tag struct {
	Tag   string  `json:"tag"`
	ID    string  `json:"id"`
	Node  string  `json:"node"`
	Rate  float64 `json:"requests_per_second"`
	Share float64 `json:"share"`
}

// Pattern is the keys of all nodes whose names differ only in ids.
type Pattern struct {
	Pattern string  `json:"pattern"`
	Rate    float64 `json:"requests_per_second"`
}

// MarshalJSON writes the name as "key", and also as "key_base64" if that is not the exact name.
func (k Key) MarshalJSON() ([]byte, error) {
	type fields Key
	return json.Marshal(struct {
		keyname.Encoded
		fields
	}{keyname.Encode(k.Name), fields(k)})
}

// weight ranks the keys of a node: one that takes much of anything matters.
func (k Key) weight() float64 { return max(k.Share, k.CPUShare, k.NetShare) }
