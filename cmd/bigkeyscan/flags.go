package main

import (
	"errors"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/cmd/internal/cli"
)

// size is a flag such as 512KiB.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0"
	}
	return cli.BytesText(int64(*s))
}

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// The parser drops commas, and would read 1,5MB as 15 MB.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("it must be a size above zero, such as 512KiB or 1.5MB")
	}
	*s = size(n)
	return nil
}

func thresholdFlags(f *pflag.FlagSet, t *bigkey.Thresholds, suffix string) {
	f.Var((*size)(&t.MinSize), "min-size", "a key of this much memory is big"+suffix)
	f.Var(cli.Positive[int64]{N: &t.MinElements}, "min-elements", "a key of this many elements is big"+suffix)
}

// patternFlag adds --pattern, whose values are for the Patterns of an options struct.
func patternFlag(f *pflag.FlagSet, patterns *[]string) {
	f.StringArrayVar(patterns, "pattern", nil, "only keys that match this `glob` or have this name; may be repeated")
}
