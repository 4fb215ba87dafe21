// Package fleet adds up the traffic of many processes in Redis, and tells each
// of them which keys are hot for all together.
//
// A process samples its requests and sends them, added up, to the partition of
// each key. The one whose report makes a key hot announces it on a few identical
// lists, and every process polls one of those.
package fleet

import (
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
)

const (
	// samplesAtThreshold is how many samples a second a key at the threshold gives.
	samplesAtThreshold = 100
	// A key is announced at this share of the threshold, since a fading level
	// only approaches its rate. Half the threshold is still four deviations away.
	hotShare = 0.8
	// hold is how long a key stays hot after word of it, which comes once a second.
	hold = 3 * time.Second
	// maxKeys bounds the keys in one report, and those known to be hot.
	maxKeys = 4096
)

// Config describes a fleet and one process's place in it.
type Config struct {
	Name      string
	Threshold float64
	Sharded   bool
	// Hot is told of a key that is hot until then, by clock.Now. It is called
	// from several goroutines.
	Hot func(key string, rate float64, until time.Duration)
}

// Member is one process of a fleet. It is safe for concurrent use.
type Member struct {
	cfg    Config
	weight float64 // the requests that a sample stands for
	cutoff uint32  // the random numbers up to it are sampled

	failures           atomic.Int64
	failedAt, polledAt atomic.Int64

	mu      sync.Mutex
	pending map[string]*float64
	hot     map[string]hotKey
}

type hotKey struct {
	rate  float64
	until time.Duration
}

// New returns a Member, which sends nothing until Run.
func New(cfg Config) *Member {
	weight := max(cfg.Threshold/samplesAtThreshold, 1)
	return &Member{
		cfg: cfg, weight: weight, cutoff: uint32(math.MaxUint32 / weight),
		pending: map[string]*float64{}, hot: map[string]hotKey{},
	}
}

// Sample reports whether to pass this request to AddSample.
func (m *Member) Sample() bool { return rand.Uint32() <= m.cutoff }

// AddSample counts a request that Sample has picked. It does not keep key.
func (m *Member) AddSample(key string) { m.add(key, m.weight) }

// AddMany samples and counts that many requests.
func (m *Member) AddMany(key string, requests int64) {
	if sampled := thin(float64(requests), m.weight); sampled > 0 {
		m.add(key, sampled)
	}
}

// thin rounds n to a multiple of unit, at random, so that it is right on average.
func thin(n, unit float64) float64 { return math.Floor(n/unit+rand.Float64()) * unit }

func (m *Member) add(key string, requests float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if sum := m.pending[key]; sum != nil {
		*sum += requests
	} else if key != "" && len(m.pending) < maxKeys {
		m.pending[strings.Clone(key)] = new(requests)
	}
}

// drain returns the requests since the last call. The hotter a key is known to
// be, the more thinly it is sampled, or its partition would be as hot as itself.
func (m *Member) drain(now time.Duration) map[string]float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, k := range m.hot {
		if now >= k.until {
			delete(m.hot, key)
		}
	}
	report := make(map[string]float64, len(m.pending))
	for key, sum := range m.pending {
		requests := *sum
		if unit := m.hot[key].rate / (2 * samplesAtThreshold); unit > m.weight {
			requests = thin(requests, unit)
		}
		if requests > 0 {
			report[key] = requests
		}
	}
	clear(m.pending)
	return report
}

func (m *Member) learn(key string, rate float64) {
	until := clock.Now() + hold
	m.mu.Lock()
	if _, known := m.hot[key]; known || len(m.hot) < maxKeys {
		m.hot[key] = hotKey{rate, until}
	}
	m.mu.Unlock()
	m.cfg.Hot(key, rate, until)
}

// Up reports whether a list has been read lately, and nothing has failed.
func (m *Member) Up() bool {
	recent := int64(clock.Now() - hold)
	return m.polledAt.Load() > recent && m.failedAt.Load() < recent
}

// Failures counts the commands that failed, or were dropped behind a hung one.
func (m *Member) Failures() int64 { return m.failures.Load() }

func (m *Member) fail() {
	m.failures.Add(1)
	m.failedAt.Store(int64(clock.Now()))
}
