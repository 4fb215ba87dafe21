package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heatsink/heatsink/bigkey"
)

// size is a flag such as 512KiB.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string {
	if *s == 0 {
		return "0"
	}
	return bytesText(int64(*s))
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

// positive is a flag for a number whose zero would silently mean the default.
type positive[T int | int64] struct{ n *T }

func (p positive[T]) Type() string   { return "number" }
func (p positive[T]) String() string { return strconv.FormatInt(int64(*p.n), 10) }

func (p positive[T]) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return errors.New("it must be a whole number above zero")
	}
	*p.n = T(n)
	return nil
}

// decimal keeps a number flag from reading 010 as 8, where redis-cli reads 10.
type decimal struct{ pflag.Value }

func (d decimal) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return err
	}
	return d.Value.Set(strconv.FormatUint(n, 10))
}

// duration is a flag such as 90s, 12h or 7d.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	factor := int64(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, factor = days+"h", 24
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 || int64(parsed) > math.MaxInt64/factor {
		return errors.New("it must be a time above zero, such as 90s, 12h or 7d")
	}
	*d = duration(int64(parsed) * factor)
	return nil
}

func thresholdFlags(f *pflag.FlagSet, t *bigkey.Thresholds, suffix string) {
	f.Var((*size)(&t.MinSize), "min-size", "a key of this much memory is big"+suffix)
	f.Var(positive[int64]{&t.MinElements}, "min-elements", "a key of this many elements is big"+suffix)
}

// patternFlag adds --pattern, whose values are for the Patterns of an options struct.
func patternFlag(f *pflag.FlagSet, patterns *[]string) {
	f.StringArrayVar(patterns, "pattern", nil, "only keys that match this `glob` or have this name; may be repeated")
}

// rejectEmpty keeps an unset variable in a script from turning a safeguard off.
func rejectEmpty(f *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		flag := f.Lookup(name)
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Changed && value == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
	}
	return nil
}

// withoutValue words an error about a flag without what was typed, which may be a password.
func withoutValue(_ *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := invalid.Unwrap()
		if number, ok := errors.AsType[*strconv.NumError](cause); ok {
			cause = number.Err
		}
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, cause)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	return err
}
