package copies

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/heatsink/heatsink/internal/hashtag"
)

// marker starts the reserved suffix. Its number is the version of the format.
const marker = ":~heatsink1:"

// IsCopy reports whether key bears the reserved suffix.
func IsCopy(key string) bool { return strings.Contains(key, marker) }

// suffix tells apart all reads whose copies must not be mixed.
func suffix(r Read, protocol int) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", r.Key, r.Signature, r.MaxStale, protocol))
	return fmt.Sprintf("%s%x", marker, digest[:12])
}

// copyName varies the shard with salt. It keeps the start of the key, so that
// an ACL that allows the key's prefix allows its copies.
func copyName(key, suffix string, salt int) string {
	if _, end := hashtag.Bounds(key); end < len(key) {
		key = fmt.Sprintf("%s~%d%s", key[:end], salt, key[end:])
	}
	return fmt.Sprintf("%s%s:%d", key, suffix, salt)
}
