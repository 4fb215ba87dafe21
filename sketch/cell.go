package sketch

import (
	"math/bits"
	"math/rand/v2"
)

// A cell is a 17-bit fingerprint above a 15-bit count. The count is a small
// float, exact below 4096 and rounded at random above, so that it stays right
// on average. Count 0 marks a free cell.
const (
	countBits    = 15
	countMask    = 1<<countBits - 1
	mantissaBits = 11
	exactBelow   = 2 << mantissaBits
	maxCount     = (exactBelow - 1) << (countMask>>mantissaBits - 1)
)

func fingerprintOf(hash uint64) uint32 { return uint32(hash>>32) &^ countMask }

func countOf(cell uint32) uint32 {
	code := cell & countMask
	if code < exactBelow {
		return code
	}
	shift := code>>mantissaBits - 1
	return (code - shift<<mantissaBits) << shift
}

// withCount returns the cell with another count.
func withCount(cell uint32, count uint64) uint32 {
	if count >= exactBelow {
		count = encodeLarge(count)
	}
	return cell&^countMask | uint32(count)
}

func encodeLarge(count uint64) uint64 {
	shift := bits.Len64(count) - 1 - mantissaBits
	mantissa := (count + rand.Uint64()&(1<<shift-1)) >> shift
	return min(uint64(shift)<<mantissaBits+mantissa, countMask)
}
