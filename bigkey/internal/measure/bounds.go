package measure

import "github.com/heatsink/heatsink/internal/deployment"

// MEMORY USAGE samples units: the elements of a hash, set or sorted set, and the
// nodes of a list or stream. It multiplies their mean size by their true number.
// So however skewed a key is, its estimate is at least its number of units times
// the smallest size that a unit can have, and a small estimate proves that the
// sample covered the whole key. TestBoundsHold pins these floors on real servers.
const (
	minUnitBytes    = 16
	tinyBytes       = 160 // less than any key of more than five units
	minElementBytes = 2   // in an intset or a listpack
	// LZF shrinks the nodes of a compressed list by less than this factor.
	maxCompression = 100
)

// covers reports whether that many samples were sure to visit all of a key with that estimate.
func covers(samples, estimate int64) bool {
	return estimate < tinyBytes || estimate/minUnitBytes <= samples
}

// compact reports whether a value is one allocation, whose size is always exact.
func compact(encoding string) bool {
	return encoding == "listpack" || encoding == "listpackex" || encoding == "ziplist" || encoding == "intset"
}

// maxElements returns the most elements that a key's estimate leaves room for.
// It is what saves most keys from being asked their length, which touches them.
func (m *Meter) maxElements(c *deployment.Conn, k *Key) int64 {
	floor := elementFloor(c.Legacy, k)
	if m.CompressedLists && (k.Type == "" || k.Type == "list") {
		return k.Bytes / floor * maxCompression
	}
	return k.Bytes / floor
}

// leastBytes returns the size that a collection's length proves. Any list may be compressed.
func leastBytes(c *deployment.Conn, k *Key) int64 {
	least := k.Elements * elementFloor(c.Legacy, k)
	if k.Type == "list" {
		return least / maxCompression
	}
	return least
}

// elementFloor returns the fewest bytes that an element of k can take. Before
// Redis 7.2 each has a dictionary entry of 24 bytes to itself.
func elementFloor(legacy bool, k *Key) int64 {
	switch {
	case k.encoding == "skiplist" && legacy:
		return 64
	case k.encoding == "hashtable" && legacy && k.Type == "hash":
		return 40
	case k.encoding == "hashtable" && legacy:
		return 32
	case k.encoding == "hashtable", k.encoding == "skiplist":
		return minUnitBytes
	case k.Type == "hash", k.Type == "zset", k.Type == "stream":
		return 2 * minElementBytes
	}
	return minElementBytes
}

// LengthCommand returns the command that counts a type's elements, or a
// string's bytes; "" if there is none.
func LengthCommand(keyType string) string { return lengthCommands[keyType] }

var lengthCommands = map[string]string{
	"string": "STRLEN", "list": "LLEN", "hash": "HLEN", "set": "SCARD", "zset": "ZCARD", "stream": "XLEN",
	"vectorset": "VCARD", "array": "ARCOUNT",
}

// Collection reports whether a type is one of the five whose sampling is known.
func Collection(keyType string) bool {
	return keyType == "list" || keyType == "hash" || keyType == "set" || keyType == "zset" || keyType == "stream"
}
