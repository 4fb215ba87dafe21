package bigkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/heatsink/heatsink/internal/jsonfile"
)

// maxReportBytes is some ten times a report of the most keys that a scan lists.
const maxReportBytes = 256 << 20

// ReadReport reads a JSON report of up to 256 MiB, in UTF-8 or, after a byte
// order mark, UTF-16. It refuses one that leaves any doubt about a key.
func ReadReport(r io.Reader) (*Report, error) {
	data, err := jsonfile.Read(r, maxReportBytes)
	if err != nil {
		return nil, err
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

func jsonError(data []byte, err error) error {
	if err := jsonfile.SyntaxError(data, err); err != nil {
		return fmt.Errorf("the report is not one whole JSON object: %w; %s", err, reportHint)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the report's %q cannot be a JSON %s", mismatch.Field, mismatch.Value)
	}
	return fmt.Errorf("the report is malformed: %w", err)
}
