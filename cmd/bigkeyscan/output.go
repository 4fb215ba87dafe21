package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/internal/atomicfile"
	"github.com/heatsink/heatsink/internal/jsonfile"
)

// maxOutputBytes is far more than a report takes in any format.
const maxOutputBytes = 256 << 20

// checkOutput returns an error unless a report can go there and replace nothing
// but an earlier one. It reports whether there is one.
func checkOutput(path string) (earlier bool, err error) {
	if err := atomicfile.Check(path); err != nil {
		return false, err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (!info.Mode().IsRegular() || info.Size() == 0) {
		return false, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the file to replace is an earlier report: %w", err)
	}
	defer func() { _ = file.Close() }()
	if text, err := jsonfile.Read(file, maxOutputBytes); err != nil || !isReport(text) {
		return false, fmt.Errorf("%s is not an earlier report, and -o replaces nothing else; remove it or name another file", path)
	}
	return true, nil
}

var (
	csvStart    = regexp.MustCompile(`^key,key_base64,db,node,type,bytes,accuracy,elements,ttl_seconds,idle_seconds,accepted\r?\n`)
	onlyMetrics = regexp.MustCompile(`^((# HELP |# TYPE )?bigkey_.*\s*)+$`)
	tableStart  = regexp.MustCompile(`^Scanned [\d,]+ keys?, .*\nFound [\d,]+ big keys?, `)
)

func isReport(text []byte) bool {
	if tableStart.Match(text) {
		return !bytes.Contains(text, []byte("\nScanned ")) // a log that tables are appended to
	}
	if csvStart.Match(text) || onlyMetrics.Match(text) {
		return true
	}
	_, err := bigkey.ReadReport(bytes.NewReader(text))
	return err == nil
}
