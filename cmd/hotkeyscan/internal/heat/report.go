// Package heat finds the keys that take the most requests on each node of a deployment.
package heat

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

// Report is what one scan saw.
type Report struct {
	Version int   `json:"version"`
	Keys    []Key `json:"keys"` // hottest first
}

// Key is a key on one node.
type Key struct {
	// Name is the exact bytes; it is not safe to print.
	Name   string `json:"-"`
	ID     string `json:"id"`
	Node   string `json:"node"`
	Method Method `json:"method"`
	// Rate is in requests a second, and 0 if the method cannot tell.
	Rate float64 `json:"requests_per_second,omitempty"`
}
