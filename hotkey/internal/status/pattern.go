package status

import (
	"strings"
	"unicode/utf8"

	"github.com/heatsink/heatsink/internal/glob"
)

// patternFor returns the narrowest glob for a key that JSON can carry, and whether
// it matches no other key. The key must not be empty.
func patternFor(key string) (pattern string, exact bool) {
	var b strings.Builder
	for exact = true; key != ""; {
		r, size := utf8.DecodeRuneInString(key)
		step := key[:size]
		if r == utf8.RuneError && size == 1 {
			step, exact = setWith(key[0]), false
		} else if strings.ContainsRune(`\*?[`, r) {
			step = `\` + step
		}
		if b.Len()+len(step) >= glob.MaxBytes {
			return b.String() + "*", false
		}
		b.WriteString(step)
		key = key[size:]
	}
	return b.String(), exact
}

// setWith returns a small set that has a byte over 127, and is valid UTF-8. Globs
// go by bytes, so a character in a set stands for each of its own.
func setWith(b byte) string {
	raw := string([]byte{b})
	for _, char := range []string{"\xc2" + raw, raw + "\x80", raw + "\x80\x80", raw + "\xa0\xa0", raw + "\x80\x80\x80", raw + "\x90\x90\x90"} {
		if utf8.ValidString(char) {
			return "[" + char + "]"
		}
	}
	return "[^\x00-\x7f]" // UTF-8 never has this byte
}
