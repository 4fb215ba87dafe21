// Package limit holds the hook's refusal, for packages that must tell it from
// an outage without importing the hook.
package limit

import "errors"

// ErrExceeded is hotkey.ErrLimited.
var ErrExceeded = errors.New("hotkey: the key is over its limit")
