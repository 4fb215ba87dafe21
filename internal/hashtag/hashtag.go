// Package hashtag finds the part of a key that picks its shard.
package hashtag

import "strings"

// Bounds returns where that part lies: between the first "{" and the next "}" if
// anything is there, and otherwise the whole key.
func Bounds(key string) (start, end int) {
	if open := strings.IndexByte(key, '{'); open >= 0 {
		if length := strings.IndexByte(key[open+1:], '}'); length > 0 {
			return open + 1, open + 1 + length
		}
	}
	return 0, len(key)
}

// Of returns that part. It is the key itself unless the key has a tag.
func Of(key string) string {
	start, end := Bounds(key)
	return key[start:end]
}
