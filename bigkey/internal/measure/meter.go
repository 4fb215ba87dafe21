// Package measure decides which keys are big, without reading their values.
//
// Every key gets one cheap MEMORY USAGE. Each later step is only for the keys
// that the steps before it left undecided.
package measure

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/pace"
	"github.com/heatsink/heatsink/internal/wire"
)

const (
	// Unknown stands for a number that was not measured.
	Unknown = -1
	// Never is a threshold that no key reaches.
	Never = math.MaxInt64
	// SafeSamples is the most units that one command visits without asking how long that takes.
	SafeSamples = 20_000

	defaultSamples   = 5
	firstSamples     = 128
	firstSamplesText = "128"
	secondSamples    = 5000
	batchUnits       = 10_000 // about a millisecond's work
	commandUnits     = 10     // what a command costs, in units
)

// ErrGone marks a key that was deleted or replaced while it was measured.
var ErrGone = errors.New("it does not exist")

// Key is what is known of a key. An ordinary key may have only Name and Bytes.
type Key struct {
	Name    string
	Bytes   int64
	Exact   bool // Bytes is not from a sample
	Big     bool
	Unsure  bool // it may be big, but finding out would stall the server
	Touched bool // measuring reset its idle time
	Err     error
	Type    string
	// These are set for a big key. TTLMillis and Idle are negative if there is none.
	Elements  int64
	TTLMillis int64 // may be far more than a Duration holds
	Idle      time.Duration
	At        time.Time // on the server's clock

	encoding string
	samples  int64
}

// Meter measures keys on one node. It is not safe for concurrent use.
type Meter struct {
	MinSize, MinElements int64
	CompressedLists      bool
	// NoMemory is set once the server has refused MEMORY USAGE.
	NoMemory bool
	// Work is the server's time for the one step that all keys of the last call took.
	Work time.Duration

	// mostlyTiny is set when the last keys needed no SAMPLES, without which the command is cheaper.
	mostlyTiny bool
}

// Measure fills in keys, of which only the names are set. Its error is that of
// the connection; the server's answers go to each key's Err.
func (m *Meter) Measure(ctx context.Context, c *deployment.Conn, keys []Key) error {
	if err := m.estimate(ctx, c, keys); err != nil {
		return err
	}
	var undecided []*Key
	for i := range keys {
		if !m.decided(c, &keys[i]) {
			undecided = append(undecided, &keys[i])
		}
	}
	for _, s := range []step{typeStep(), encodingStep(), resampleStep(c), lengthStep(c)} {
		if err := s.run(ctx, c, undecided); err != nil {
			return err
		}
		undecided = slices.DeleteFunc(undecided, func(k *Key) bool { return m.decided(c, k) })
	}
	for _, k := range undecided {
		if err := m.decide(ctx, c, k); err != nil {
			return err
		}
	}
	return nil
}

func (m *Meter) estimate(ctx context.Context, c *deployment.Conn, keys []Key) error {
	m.Work = 0
	for i := range keys {
		keys[i].Bytes, keys[i].Elements = Unknown, Unknown
	}
	if m.NoMemory || len(keys) == 0 {
		return nil
	}
	samples := int64(firstSamples)
	if m.mostlyTiny {
		samples = defaultSamples
	}
	for i := range keys {
		if m.mostlyTiny {
			c.Queue("MEMORY", "USAGE", keys[i].Name)
		} else {
			c.Queue("MEMORY", "USAGE", keys[i].Name, "SAMPLES", firstSamplesText)
		}
	}
	replies, err := c.Batch(ctx)
	if err != nil {
		return err
	}
	m.Work = c.Work
	tiny := 0
	for i, reply := range replies {
		if reply.Kind == '-' && wire.Unavailable(reply.Err()) {
			m.NoMemory = true
			continue
		}
		if keys[i].setSize(reply, samples); reply.Int < tinyBytes {
			tiny++
		}
	}
	m.mostlyTiny = tiny > len(keys)*9/10
	return nil
}

func (k *Key) setSize(reply wire.Reply, samples int64) {
	switch reply.Kind {
	case ':':
		k.Bytes, k.samples = reply.Int, samples
		k.Exact = covers(samples, k.Bytes) || k.Elements != Unknown && k.Elements <= samples
	case '-':
		k.Err = reply.Err()
	default:
		k.Err = ErrGone
	}
}

// decided reports whether k is proven ordinary, or cannot be measured.
func (m *Meter) decided(c *deployment.Conn, k *Key) bool {
	switch {
	case k.Err != nil:
		return true
	case !k.Exact || k.Bytes >= m.MinSize:
		return false
	case k.Elements != Unknown:
		return k.Elements < m.MinElements
	}
	return m.maxElements(c, k) < m.MinElements
}

// decide judges a key whose length is known, if it has one. Only thresholds
// above the defaults leave it anything to measure.
func (m *Meter) decide(ctx context.Context, c *deployment.Conn, k *Key) error {
	for k.Err == nil {
		switch {
		case k.Elements >= m.MinElements:
			k.Big = true
		case k.Exact, k.samples == 0, !Collection(k.Type), m.MinSize == Never:
			k.Big = k.Bytes >= m.MinSize
		case leastBytes(c, k) >= m.MinSize:
			k.Big = true
		default:
			samples, err := m.nextSamples(ctx, c, k)
			if err != nil || samples == 0 {
				k.Unsure = true
				return err
			}
			if err := k.sample(ctx, c, samples); err != nil {
				return err
			}
			continue
		}
		return nil
	}
	return nil
}

// nextSamples returns how many units the server can visit without a stall, or 0
// if that is no more than before. A long list has few units, and some servers
// keep exact sizes; only the clock tells.
func (m *Meter) nextSamples(ctx context.Context, c *deployment.Conn, k *Key) (int64, error) {
	switch {
	case c.Unpaced():
		return max(k.Elements, 1), nil
	case k.samples < SafeSamples:
		return SafeSamples, nil
	}
	for range 2 { // one slow answer may be another client's doing
		if c.Work <= 2*pace.BatchTime {
			return 2 * k.samples, nil
		}
		if err := k.sample(ctx, c, k.samples); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func (k *Key) sample(ctx context.Context, c *deployment.Conn, samples int64) error {
	reply, err := c.Paced(ctx, "MEMORY", "USAGE", k.Name, "SAMPLES", strconv.FormatInt(samples, 10))
	if err != nil && !wire.Answered(err) {
		return err
	}
	k.setSize(reply, samples)
	return nil
}
