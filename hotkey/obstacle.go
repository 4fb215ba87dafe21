package hotkey

import (
	"errors"

	"github.com/heatsink/heatsink/hotkey/internal/command"
)

// obstacle is why a read of a hot key went to Redis. The live page explains it.
type obstacle uint32

const (
	noObstacle obstacle = iota
	readExact
	readFresh
	notRepeatable
	pipelined
	derivedClient
	tooManyVariants
	writtenTooOften
	noRoom
	tooSlow
	noPrimary
	overLimit
	readRarely
	fillFailed
)

func (k *hotKey) blame(o obstacle) {
	if k.obstacle.Load() != uint32(o) {
		k.obstacle.Store(uint32(o))
	}
}

func (k *hotKey) blameRead(r *request, o obstacle, derived bool) {
	if derived {
		o = derivedClient
	}
	if !r.spec.Is(command.Write) {
		k.blame(o)
	}
}

func (k *hotKey) blameFill(err error) {
	switch {
	case err == nil:
		k.blame(noObstacle)
	case errors.Is(err, errNoRoom):
		k.blame(noRoom)
	case errors.Is(err, errTooSlow):
		k.blame(tooSlow)
	case errors.Is(err, errNoPrimary):
		k.blame(noPrimary)
	case errors.Is(err, ErrLimited):
		k.blame(overLimit)
	default:
		k.blame(fillFailed)
	}
}
