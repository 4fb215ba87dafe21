package hotkey

import (
	"sync/atomic"

	"github.com/heatsink/heatsink/internal/stripe"
)

// source is where the answer to a request came from.
type source uint8

const (
	fromRedis source = iota
	fromShared
	fromLocal
	fromReplica
	fromStale
	refused
)

var sourceLabels = [...]string{"redis", "shared", "local", "replica", "stale"}

// cause is why a key's entries were voided.
type cause uint8

const (
	causeOwnWrite cause = iota
	causeTracking
	causeFlush
	causeLink
	causeTopology
	causeRules
	noCause // not worth counting
)

var causeLabels = [noCause]string{"own_write", "tracking", "flush", "link_lost", "topology", "rules"}

// stats are the Hook's counters. The path of a command knows no Prometheus.
type stats struct {
	requests      [refused + 1]stripe.Counter
	absorbable    stripe.Counter
	invalidations [noCause]atomic.Int64

	promotions, fills, oversized, droppedEvents atomic.Int64
}
