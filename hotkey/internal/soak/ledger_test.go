package soak

import (
	"fmt"
	"sync"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
)

// ledger holds the states that the outside writer has put one key through. A
// value is its state's number and time.
type ledger struct {
	mu     sync.Mutex
	states []state
	open   int // the first state that nothing is known to have replaced
}

type state struct {
	missing    bool
	replacedAt time.Duration
	// A deposed primary goes on answering with its last state. That ends when
	// the hooked client's own plain reads have moved on.
	stranded bool
}

func newLedger() *ledger { return &ledger{states: []state{{missing: true}}} }

// begin is called before a write, and commit once it is acknowledged.
func (l *ledger) begin(missing bool) (value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.states = append(l.states, state{missing: missing})
	return fmt.Sprintf("%d %d", len(l.states)-1, clock.Now())
}

func (l *ledger) commit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l.open < len(l.states)-1; l.open++ {
		if !l.states[l.open].stranded {
			l.states[l.open].replacedAt = clock.Now()
		}
	}
}

func (l *ledger) strand() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.states[len(l.states)-1].stranded = true
}

// sawPlainly notes a value that a plain read on the hooked client has returned.
func (l *ledger) sawPlainly(value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.states[:number(value)] {
		if s := &l.states[i]; s.stranded && s.replacedAt == 0 {
			s.replacedAt = clock.Now()
		}
	}
}

func number(value string) (n int) {
	_, _ = fmt.Sscan(value, &n) // a missing key stays 0
	return n
}

// lag returns how long the value, empty for a missing key, had been replaced when
// a read started.
func (l *ledger) lag(value string, start time.Duration) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := number(value)
	if value == "" {
		for i = len(l.states) - 1; !l.states[i].missing; {
			i--
		}
	}
	if l.states[i].replacedAt == 0 {
		return 0
	}
	return max(start-l.states[i].replacedAt, 0)
}
