package bigkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	reportVersion = 1
	// maxReportBytes is some ten times a report of the most keys that a scan lists.
	maxReportBytes = 256 << 20
)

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
	DB         *int       `json:"db,omitempty"`
	Keep       []string   `json:"keep,omitempty"`
	Started    time.Time  `json:"started"`
	Finished   time.Time  `json:"finished"`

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

// ReadReport reads a JSON report of up to 256 MiB, in UTF-8 or, after a byte
// order mark, UTF-16. It refuses one that leaves any doubt about a key.
func ReadReport(r io.Reader) (*Report, error) {
	data, err := readAtMost(r, maxReportBytes)
	if err != nil {
		return nil, err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data); err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the report is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return nil, errors.New("this is not a JSON report; " + reportHint)
	}
	var head struct {
		Version *int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, jsonError(data, err)
	}
	switch {
	case head.Version == nil:
		return nil, errors.New(`the report has no "version"; ` + reportHint)
	case *head.Version != reportVersion:
		return nil, fmt.Errorf("the report is of version %d, and this release reads version %d", *head.Version, reportVersion)
	}
	var report Report
	switch err := json.Unmarshal(data, &report); {
	case err != nil:
		return nil, jsonError(data, err)
	case report.Keys == nil:
		return nil, errors.New(`the report has no "keys"; ` + reportHint)
	case report.Deployment.Address == "":
		return nil, errors.New(`the report has no "deployment"; ` + reportHint)
	case report.Thresholds.MinSize <= 0 || report.Thresholds.MinElements <= 0:
		return nil, errors.New(`the report has no "thresholds"; ` + reportHint)
	}
	return &report, nil
}

const reportHint = "make one with --format json, and filter it with jq '.keys |= map(select(...))', which keeps the rest"

func readAtMost(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

func jsonError(data []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:min(syntax.Offset, int64(len(data)))], []byte("\n"))
		return fmt.Errorf("the report is not one whole JSON object: line %d: %w; %s", line, err, reportHint)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the report's %q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return fmt.Errorf("the report is malformed: %w", err)
}
