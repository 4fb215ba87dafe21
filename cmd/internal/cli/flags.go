package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Positive is a flag for a number whose zero would silently mean the default.
type Positive[T int | int64] struct{ N *T }

// Type implements pflag.Value.
func (p Positive[T]) Type() string { return "number" }

// String implements pflag.Value.
func (p Positive[T]) String() string { return strconv.FormatInt(int64(*p.N), 10) }

// Set implements pflag.Value.
func (p Positive[T]) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 {
		return errors.New("it must be a whole number above zero")
	}
	*p.N = T(n)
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

// Duration is a flag such as 90s, 12h or 7d.
type Duration time.Duration

// Type implements pflag.Value.
func (d *Duration) Type() string { return "duration" }

// String implements pflag.Value.
func (d *Duration) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	factor := int64(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, factor = days+"h", 24
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 || int64(parsed) > math.MaxInt64/factor {
		return errors.New("it must be a time above zero, such as 90s, 12h or 7d")
	}
	*d = Duration(int64(parsed) * factor)
	return nil
}

// RejectEmpty keeps an unset variable in a script from turning a safeguard off.
func RejectEmpty(f *pflag.FlagSet, names ...string) error {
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

// NoArgs refuses any argument with that hint. It does not repeat the argument, which may be a password.
func NoArgs(hint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unknown command or stray argument; %s", hint)
		}
		return nil
	}
}
