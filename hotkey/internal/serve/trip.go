package serve

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
)

// trip is how a call has travelled.
type trip struct {
	from    Source
	failed  bool
	barrier obstacle.Obstacle // to its travelling in a batch
	share   float32           // of a round trip, for each of its commands
}

var alone = trip{from: FromRedis, share: 1}

func tripOf(result batch.Result, commands int, barrier obstacle.Obstacle) trip {
	t := trip{from: FromRedis, barrier: barrier, share: 1 / float32((result.Company+1)*commands)}
	if result.Folded {
		t.from = FromFold
	} else if result.Company > 0 {
		t.from = FromBatch
	}
	return t
}

// ended returns t with its outcome. To share another's failure absorbs nothing.
func (t trip) ended(err error) trip {
	if t.failed = fails(err); t.failed && t.from == FromFold {
		t.from = FromBatch
	}
	return t
}

// fails reports whether err is more than what a healthy program meets all the time.
func fails(err error) bool { return err != nil && !routine(err) }

func routine(err error) bool {
	return errors.Is(err, redis.Nil) || errors.Is(err, redis.TxFailedErr) || errors.Is(err, context.Canceled) ||
		strings.HasPrefix(err.Error(), "NOSCRIPT")
}

func (t trip) traffic(bytes int) detect.Traffic {
	moved := detect.Traffic{Bytes: float32(bytes), RoundTrips: t.share}
	switch {
	case t.failed:
		moved.Failed = 1
	case t.from == Refused:
		moved.Refused = 1
	case t.from != FromRedis && t.from != FromBatch:
		moved.Absorbed, moved.AbsorbedBytes = 1, moved.Bytes
	}
	return moved
}
