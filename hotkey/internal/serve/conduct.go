package serve

import (
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/hotkey/internal/detect"
	"github.com/heatsink/heatsink/hotkey/internal/obstacle"
)

// Conduct is what operators are told of a hot key beside its rates.
type Conduct struct {
	// Obstacle is why most of its latest reads that went to Redis had to, and
	// Barrier why most of its latest commands could join no batch.
	Obstacle, Barrier obstacle.Obstacle
	Peak              Peak
	Nodes             []Visited // only on a client that reads from Redis replicas
}

// Conduct returns that of the key now.
func (s *State) Conduct() Conduct {
	return Conduct{s.obstacle.leader(), s.barrier.leader(), s.peakSoFar(), s.visits.shares()}
}

// Peak is the most requests and the most bytes a second.
type Peak struct {
	Requests, Bytes float64
	At              time.Duration // when the greater Heat was reached
}

// Heat is detect.Heat.
func (p Peak) Heat() float64 { return detect.Heat(p.Requests, p.Bytes) }

// Max returns the peak of both.
func (p Peak) Max(q Peak) Peak {
	if q.Heat() > p.Heat() || p.At == 0 {
		p.At = q.At
	}
	return Peak{max(p.Requests, q.Requests), max(p.Bytes, q.Bytes), p.At}
}

func (s *State) peakSoFar() Peak {
	if p := s.peak.Load(); p != nil {
		return *p
	}
	return Peak{}
}

// notePeak belongs to Tick.
func (s *State) notePeak(now Peak) {
	if old := s.peakSoFar(); old.Max(now) != old {
		s.peak.Store(new(old.Max(now)))
	}
}

// majority finds the obstacle that most of the latest requests met, by Boyer and
// Moore's vote. Nothing is written while they agree, and a race only loses a vote.
type majority struct{ state atomic.Uint32 } // the lead, and in the lowest byte the leader

func (m *majority) leader() obstacle.Obstacle { return obstacle.Obstacle(m.state.Load()) }

func (m *majority) reset() { m.state.Store(0) }

func (m *majority) vote(o obstacle.Obstacle) {
	const one, maxLead = 1 << 8, 16
	switch state := m.state.Load(); {
	case state < one:
		m.state.Store(one | uint32(o))
	case obstacle.Obstacle(state) != o:
		m.state.Store(state - one)
	case state < maxLead*one:
		m.state.Store(state + one)
	}
}
