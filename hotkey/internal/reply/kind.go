package reply

import (
	"time"

	"github.com/redis/go-redis/v9"
)

// Kind is how a command parses its reply: its Go type, and any setting that the
// type goes by. Commands of one kind with the same arguments can answer each other.
// The same arguments can come with several kinds, as in SMembers and SMembersMap.
// The numbers are part of the names of suffix replicas: never reuse one.
type Kind byte

// The kinds that callers tell apart. None is every type that cannot be copied.
const (
	None Kind = iota
	String
	generic
	status
	integer
	boolean
	float
	slice
	stringSlice
	boolSlice
	floatSlice
	scoredSlice
	stringMap
	stringSet
	rankScore
	intSlice
	unsigned
	unsignedSlice
	digest
	raw
	stringSlices
	pairs
	intMap
	treeMap
	messages
	streams
	positions
	arrayEntries
	vectorScores
	vectorLinks
	vectorAttribs
	vectorScoreAttribs
	topKInfo
	jsonSlice
	intPointers
	jsonText
	sample
	samples
	sampleRows
	seconds
	millis

	// Each of these is the first of a run, with one kind for each form of the reply.
	lcs       Kind = 64
	geoRadius      = lcs + lcsVariants
	geoSearch      = geoRadius + geoVariants

	kindCount = geoSearch + geoVariants
)

const lcsVariants Kind = 3

const (
	withCoord Kind = 1 << iota
	withDist
	withHash
	geoVariants
)

// KindOf returns the kind of cmd.
func KindOf(cmd redis.Cmder) Kind {
	switch cmd.(type) {
	case *redis.StringCmd:
		return String
	case *redis.Cmd:
		return generic
	case *redis.StatusCmd:
		return status
	case *redis.IntCmd:
		return integer
	case *redis.BoolCmd:
		return boolean
	case *redis.FloatCmd:
		return float
	case *redis.SliceCmd:
		return slice
	case *redis.StringSliceCmd:
		return stringSlice
	case *redis.BoolSliceCmd:
		return boolSlice
	case *redis.FloatSliceCmd:
		return floatSlice
	case *redis.ZSliceCmd:
		return scoredSlice
	case *redis.MapStringStringCmd:
		return stringMap
	case *redis.StringStructMapCmd:
		return stringSet
	case *redis.RankWithScoreCmd:
		return rankScore
	case *redis.IntSliceCmd:
		return intSlice
	case *redis.UintCmd:
		return unsigned
	case *redis.UintSliceCmd:
		return unsignedSlice
	case *redis.DigestCmd:
		return digest
	case *redis.RawCmd:
		return raw
	case *redis.StringSliceSliceCmd:
		return stringSlices
	case *redis.KeyValueSliceCmd:
		return pairs
	case *redis.MapStringIntCmd:
		return intMap
	case *redis.MapStringInterfaceCmd:
		return treeMap
	case *redis.XMessageSliceCmd:
		return messages
	case *redis.XStreamSliceCmd:
		return streams
	case *redis.GeoPosCmd:
		return positions
	case *redis.AREntrySliceCmd:
		return arrayEntries
	case *redis.VectorScoreSliceCmd:
		return vectorScores
	case *redis.VectorScoreSliceSliceCmd:
		return vectorLinks
	case *redis.VectorAttribSliceCmd:
		return vectorAttribs
	case *redis.VectorScoreAttribSliceCmd:
		return vectorScoreAttribs
	case *redis.TopKInfoCmd:
		return topKInfo
	case *redis.JSONSliceCmd:
		return jsonSlice
	case *redis.IntPointerSliceCmd:
		return intPointers
	}
	if kind := privateKind(cmd); kinds[kind].newCmd != nil {
		return kind
	}
	return None
}

// privateKind is for the types that cannot be handled without go-redis's private
// fields.
func privateKind(cmd redis.Cmder) Kind {
	switch cmd.(type) {
	case *redis.TSTimestampValueCmd:
		return sample
	case *redis.TSTimestampValueSliceCmd:
		return samples
	case *redis.TSNRangePivotRowSliceCmd:
		return sampleRows
	case *redis.JSONCmd:
		return kindBy(jsonField, cmd, func(*string) Kind { return jsonText })
	case *redis.ZeroCopyStringCmd:
		return kindBy(bufferField, cmd, func(*[]byte) Kind { return String })
	case *redis.DurationCmd:
		return kindBy(precisionField, cmd, durationKind)
	case *redis.LCSCmd:
		return kindBy(lcsField, cmd, lcsKind)
	case *redis.GeoLocationCmd:
		return kindBy(radiusField, cmd, func(q *redis.GeoRadiusQuery) Kind {
			return geoRadius + geoVariant(q.WithCoord, q.WithDist, q.WithGeoHash)
		})
	case *redis.GeoSearchLocationCmd:
		return kindBy(searchField, cmd, func(q *redis.GeoSearchLocationQuery) Kind {
			return geoSearch + geoVariant(q.WithCoord, q.WithDist, q.WithHash)
		})
	}
	return None
}

func kindBy[V any](f field[V], cmd redis.Cmder, kind func(*V) Kind) Kind {
	if !f.found {
		return None
	}
	return kind(f.of(cmd))
}

func durationKind(precision *time.Duration) Kind {
	switch *precision {
	case time.Second:
		return seconds
	case time.Millisecond:
		return millis
	}
	return None
}

func lcsKind(readType *uint8) Kind {
	if i := Kind(*readType - 1); i < lcsVariants {
		return lcs + i
	}
	return None
}

func geoVariant(coord, dist, hash bool) (with Kind) {
	if coord {
		with |= withCoord
	}
	if dist {
		with |= withDist
	}
	if hash {
		with |= withHash
	}
	return with
}
