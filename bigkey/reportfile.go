package bigkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heatsink/heatsink/internal/jsonfile"
	"github.com/heatsink/heatsink/internal/keyname"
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

// reportFields is a Report without its methods.
type reportFields Report

// reportJSON has Keep a second time, within "thresholds". No report is read
// without those, so one that is cut down to the fields it needs still has it.
type reportJSON struct {
	reportFields
	Thresholds struct {
		Thresholds
		Keep []string `json:"keep,omitempty"`
	} `json:"thresholds"`
}

// MarshalJSON writes what [ReadReport] reads.
func (r Report) MarshalJSON() ([]byte, error) {
	out := reportJSON{reportFields: reportFields(r)}
	out.Keep = slices.Clone(r.Keep)
	for i, text := range out.Keep {
		if !utf8.ValidString(text) { // JSON would replace the bytes, and Keep takes them as printed too
			out.Keep[i] = keyname.Text(text)
		}
	}
	out.Thresholds.Thresholds, out.Thresholds.Keep = r.Thresholds, out.Keep
	return json.Marshal(out)
}

// UnmarshalJSON takes Keep from both places. Unlike [ReadReport], it insists on nothing.
func (r *Report) UnmarshalJSON(data []byte) error {
	var in reportJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return withoutEmbedded(err)
	}
	*r = Report(in.reportFields)
	r.Thresholds = in.Thresholds.Thresholds
	listed := map[string]bool{}
	for _, text := range r.Keep {
		listed[text] = true
	}
	r.Keep = append(r.Keep, slices.DeleteFunc(in.Thresholds.Keep, func(text string) bool { return listed[text] })...)
	return nil
}

var embeddedNames = strings.NewReplacer("reportFields.", "", "Thresholds.", "", "Encoded.", "", "keyFields.", "")

// withoutEmbedded leaves only the JSON's own names in the path of a field that has the wrong type.
func withoutEmbedded(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Field = embeddedNames.Replace(mismatch.Field)
	}
	return err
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
