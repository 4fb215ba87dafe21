// Package pace keeps a client's use of a server short and within a share of its
// time. The caller passes the time in.
package pace

import "time"

const (
	// BatchTime is how long a batch should keep the server from other clients.
	BatchTime = time.Millisecond

	// A sleep overshoots by up to a millisecond; that much is made up afterwards.
	maxCredit = time.Millisecond
	// A stall that was not ours, such as a fork, must not stop the work for long.
	maxPause = 5 * time.Second
	// What a round trip costs the server before it runs any command.
	minWork = 20 * time.Microsecond
	// The part of its share that a client keeps on a saturated server.
	minYield = 0.1
)

// Pacer spaces the batches of one connection.
type Pacer struct {
	limit     float64
	share     float64
	roundTrip time.Duration // the shortest seen: what the network takes
	ready     time.Time

	sampled   time.Time
	serverCPU time.Duration
	ownWork   time.Duration // since sampled
}

// New returns a Pacer for a share of the server's time, above 0 and up to 1, which is unpaced.
func New(share float64) *Pacer { return &Pacer{limit: share, share: share} }

// Unpaced reports whether batches never wait.
func (p *Pacer) Unpaced() bool { return p.limit >= 1 }

// Delay returns how long the next batch must wait.
func (p *Pacer) Delay(now time.Time) time.Duration {
	if p.Unpaced() {
		return 0
	}
	return max(p.ready.Sub(now), 0)
}

// Record notes an exchange, and returns how much of it was the server's work.
// Time spent queueing counts too, which errs on the server's side.
func (p *Pacer) Record(sent, answered time.Time) time.Duration {
	took := answered.Sub(sent)
	if p.roundTrip == 0 || took < p.roundTrip {
		p.roundTrip = took
	}
	work := max(took-p.roundTrip, minWork)
	p.ownWork += work
	if earliest := sent.Add(-maxCredit); p.ready.Before(earliest) {
		p.ready = earliest
	}
	p.ready = p.ready.Add(time.Duration(float64(work) / p.share))
	if latest := answered.Add(maxPause); p.ready.After(latest) {
		p.ready = latest
	}
	return work
}

// WantsSample reports whether it is time to call Sample again.
func (p *Pacer) WantsSample(now time.Time) bool {
	return !p.Unpaced() && now.Sub(p.sampled) >= 250*time.Millisecond
}

// Sample takes the processor time that the server has used since it started.
// From then on the share applies only to the time that others leave free.
func (p *Pacer) Sample(now time.Time, serverCPU time.Duration) {
	if !p.sampled.IsZero() {
		others := float64(serverCPU-p.serverCPU-p.ownWork) / float64(now.Sub(p.sampled))
		p.share = p.limit * min(max(1-others, minYield), 1)
	}
	p.sampled, p.serverCPU, p.ownWork = now, serverCPU, 0
}

// Sizer finds the batch size, from Min to Max, that takes about BatchTime.
type Sizer struct {
	Min, Max int
	size     int
}

// Size returns the size of the next batch. It starts at Min.
func (s *Sizer) Size() int { return max(s.size, s.Min) }

// Record takes the server's work on a batch of the current size.
func (s *Sizer) Record(work time.Duration) {
	factor := min(max(float64(BatchTime)/float64(max(work, 1)), 0.25), 2)
	s.size = min(int(float64(s.Size())*factor), s.Max)
}
