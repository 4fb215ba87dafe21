// Package keyname turns key names, which are untrusted bytes, into text.
package keyname

import "strconv"

// Text returns name as printable UTF-8, with Go's escapes for backslashes,
// quotes, control characters and invalid bytes. Different names give different
// texts, and an ordinary name gives itself.
func Text(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
