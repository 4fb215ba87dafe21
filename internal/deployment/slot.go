package deployment

import (
	"crypto/rand"
	"strconv"

	"github.com/heatsink/heatsink/internal/hashtag"
)

// slotCount is the number of slots in a cluster.
const slotCount = 16384

// Slot returns the cluster slot of a key.
func Slot(key string) int {
	return int(crc16(0, hashtag.Of(key)) % slotCount)
}

// Sibling returns an unused name in the same slot as key, so that one can be
// renamed to the other. It starts with key, so the same ACL prefix covers it.
func Sibling(key, purpose string) string {
	stem := key + ":bigkeyscan-" + purpose + "-" + rand.Text()[:12] + "-"
	if hashtag.Of(key) != key {
		return stem + "0"
	}
	slot, state := Slot(key), crc16(0, stem)
	var buf [16]byte
	for n := int64(0); ; n++ {
		if suffix := strconv.AppendInt(buf[:0], n, 36); int(crc16(state, string(suffix))%slotCount) == slot {
			return stem + string(suffix)
		}
	}
}

// crc16 continues a CRC-16/XMODEM.
func crc16(crc uint16, text string) uint16 {
	for i := range len(text) {
		x := crc>>8 ^ uint16(text[i])
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return crc
}
