// Package check words the errors of a configuration, for errors.Join.
package check

import (
	"cmp"
	"fmt"
	"math"
)

// That returns nil if ok, and otherwise the error.
func That(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Between checks that a field's value lies within the bounds.
func Between[T cmp.Ordered](field string, value, least, most T) error {
	return That(least <= value && value <= most, "%s must be from %v to %v, not %v", field, least, most, value)
}

// Rate checks a field that is a number a second.
func Rate(field string, rate float64) error {
	return That(rate >= 0 && !math.IsInf(rate, 0), "%s must be a finite number and not negative, not %v", field, rate)
}
