package cacheaside

import (
	"cmp"
	"context"
	"sync"
)

// outcome is the answer for one key. It stays encoded, so that each caller
// decodes a value of its own.
type outcome struct {
	payload  string
	err      error
	unstored error // why Redis could not be given the answer, if it could not
}

// These two go by identity: a loader's error may wrap one from another Cache.
func (o outcome) storable() bool   { return o.err == nil || o.err == ErrNotFound } //nolint:errorlint // see above
func (o outcome) overloaded() bool { return o.err == ErrOverloaded }               //nolint:errorlint // see above

// flight gets one key's outcome for the callers that wait on it. One goroutine
// at a time works on it, and ends it once, by finish or follow.
type flight struct {
	key     string
	done    chan struct{}
	outcome outcome
	leader  *flight

	awaited  string // the token of another's load
	holders  int    // how many such loads it has waited for
	unusable string // a stored string that it may replace
	unstored error  // why it does without Redis
}

func newFlight(key string) *flight { return &flight{key: key, done: make(chan struct{})} }

func (f *flight) finish(o outcome) {
	o.unstored = cmp.Or(o.unstored, f.unstored)
	f.outcome = o
	close(f.done)
}

// follow hands f's callers over to leader.
func (f *flight) follow(leader *flight) {
	f.leader = leader
	close(f.done)
}

func (f *flight) ended() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

func (f *flight) wait(ctx context.Context) outcome {
	for ; f.ended() || await(ctx, f.done); f = f.leader {
		if f.leader == nil {
			return f.outcome
		}
	}
	return outcome{err: ctx.Err()}
}

func keysOf(flights []*flight) []string {
	keys := make([]string, len(flights))
	for i, f := range flights {
		keys[i] = f.key
	}
	return keys
}

// turns lets one flight for each key take a step, such as asking Redis, while
// later ones gather for the next turn. Nobody shares a step that began before
// they came, and so nobody gets an answer from before an invalidation that they
// have seen, in whichever process it was made. The zero value is ready.
type turns struct {
	mu    sync.Mutex
	lanes map[string]lane
}

type lane struct {
	busy <-chan struct{} // closed when the step under way ends; nil if there is none
	next *flight
}

// join has each flight follow the one that waits for its key's next turn. It
// returns those that found none, for which the caller must call take.
func (t *turns) join(flights []*flight) (leaders []*flight) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lanes == nil {
		t.lanes = map[string]lane{}
	}
	for _, f := range flights {
		if l := t.lanes[f.key]; l.next != nil {
			f.follow(l.next)
		} else {
			t.lanes[f.key] = lane{l.busy, f}
			leaders = append(leaders, f)
		}
	}
	return leaders
}

// take waits for the leaders' turn and runs step, which must not wait for
// another turn of t.
func (t *turns) take(leaders []*flight, step func()) {
	busy := make(chan struct{})
	defer close(busy)
	t.mu.Lock()
	for _, f := range leaders {
		if earlier := t.lanes[f.key].busy; earlier != nil {
			t.mu.Unlock()
			<-earlier
			t.mu.Lock()
		}
	}
	for _, f := range leaders {
		t.lanes[f.key] = lane{busy: busy}
	}
	t.mu.Unlock()

	step()

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range leaders {
		if next := t.lanes[f.key].next; next != nil {
			t.lanes[f.key] = lane{next: next}
		} else {
			delete(t.lanes, f.key)
		}
	}
}
