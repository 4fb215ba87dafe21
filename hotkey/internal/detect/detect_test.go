package detect

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/rules"
)

type noState struct{}

// simulation drives a Detector in passed-in time.
type simulation struct {
	*Detector[noState]
	now, reviewedAt time.Duration
	everHot         map[string]bool
	reserved        func(key string) // is called before a nomination takes the lock
}

func compile(t *testing.T, settings ...rules.Settings) *rules.Set {
	t.Helper()
	set, err := rules.Compile(settings, rules.Defaults{Threshold: DefaultRequests, Window: time.Second})
	require.NoError(t, err)
	return set
}

func simulate(t *testing.T, maxKeys int, settings ...rules.Settings) *simulation {
	t.Helper()
	s := &simulation{now: time.Hour, everHot: map[string]bool{}, reserved: func(string) {}}
	s.Detector = New(Config{Window: time.Second, ByteThreshold: DefaultBytes, MaxKeys: maxKeys, Reserved: func(key string) bool {
		s.reserved(key)
		return key == "reserved"
	}}, compile(t, settings...), s)
	return s
}

func (s *simulation) Heated(k *Hot[noState], _ time.Duration) { s.everHot[k.Name] = true }
func (*simulation) Cooled(*Hot[noState], time.Duration)       {}
func (*simulation) RuleChanged(*Hot[noState], *rules.Rule)    {}
func (*simulation) Tallied(*Hot[noState], int64)              {}

func (s *simulation) pass(d time.Duration) {
	if s.now += d; s.now-s.reviewedAt >= 100*time.Millisecond {
		s.Review(s.now)
		s.reviewedAt = s.now
	}
}

func (s *simulation) request(key string, bytes int) {
	rec, hash := s.Find(key)
	if rec == nil {
		rec = s.AddCold(key, hash, (*clock.Lazy)(&s.now))
	}
	if rec == nil && s.Large(bytes) {
		rec = s.AddColdBytes(key, hash, bytes, (*clock.Lazy)(&s.now))
	}
	if rec != nil {
		s.Add(rec, (*clock.Lazy)(&s.now), Traffic{Reads: 1, Bytes: float32(bytes)})
	}
}

// run sends each key at its rate, a second, for that long.
func (s *simulation) run(d time.Duration, bytes int, rates map[string]int) {
	for ms := range int(d.Milliseconds()) {
		for key, rate := range rates {
			for range (ms+1)*rate/1000 - ms*rate/1000 {
				s.request(key, bytes)
			}
		}
		s.pass(time.Millisecond)
	}
}

func (s *simulation) hotNames() []string {
	var names []string
	for _, k := range s.Keys() {
		names = append(names, k.Name)
	}
	slices.Sort(names)
	return names
}

func TestABurstIsHotByItsLastRequestAmongColdTraffic(t *testing.T) {
	// From keys that churn through the candidates to keys that never repeat.
	for _, coldKeys := range []int{2_500, 5_000, 10_000, 20_000, 60_000, 1 << 40} {
		t.Run(strconv.Itoa(coldKeys), func(t *testing.T) {
			t.Parallel()
			s, random := simulate(t, 4096), rand.New(rand.NewPCG(5, 6))
			const step, stepsApart, bursts = 10 * time.Microsecond, 725, 20 // 124 gaps make 0.899 s
			for i := range 100_000 + 125*stepsApart + bursts*5_000 {
				s.request("cold:"+strconv.Itoa(random.IntN(coldKeys)), 0)
				for b := range bursts {
					if at := i - 100_000 - b*5_000; at >= 0 && at%stepsApart == 0 && at/stepsApart < 125 {
						key := "burst:" + strconv.Itoa(b)
						s.request(key, 0)
						require.True(t, at/stepsApart < 124 || s.everHot[key], key)
					}
				}
				s.pass(step)
			}
			assert.Len(t, s.everHot, bursts, "a cold key was reported")
		})
	}
}

func TestAKeyIsHotOnlyAtItsThresholdAndCoolsBelowHalf(t *testing.T) {
	s := simulate(t, 4096)
	s.run(5*time.Second, 0, map[string]int{"under half": 49, "just under": 95, "over": 120})
	assert.Equal(t, map[string]bool{"over": true}, s.everHot)
	s.run(5*time.Second, 0, map[string]int{"over": 60})
	assert.Equal(t, []string{"over"}, s.hotNames())
	s.run(time.Second, 0, map[string]int{"over": 40})
	assert.Equal(t, []string{"over"}, s.hotNames(), "it has not been below half for a whole window")
	s.run(time.Second, 0, map[string]int{"over": 40})
	assert.Empty(t, s.hotNames())
	s.run(3*time.Second, 0, nil)
	assert.Zero(t, s.candidates.Len())
}

func TestBytesMakeAKeyHot(t *testing.T) {
	s := simulate(t, 4096)
	s.request("one huge reply", 11<<20)
	assert.True(t, s.everHot["one huge reply"])
	s.run(time.Second, 2<<20, map[string]int{"large": 6, "large but rare": 2})
	s.run(2*time.Second, 200<<10, map[string]int{"medium": 65, "medium but rare": 25})
	assert.Equal(t, map[string]bool{"one huge reply": true, "large": true, "medium": true}, s.everHot)
}

func TestTheFirstMatchingRuleDecides(t *testing.T) {
	s := simulate(t, 4096, []rules.Settings{
		{Match: "item:secret", Ignore: true},
		{Match: "item:*", Threshold: 5},
		{Regexp: regexp.MustCompile(`^user:\d+$`), Threshold: 1000},
		{Match: "*", Ignore: true},
	}...)
	s.run(2*time.Second, 0, map[string]int{"item:secret": 500, "item:1": 8, "user:1": 500, "user:2": 1500, "user:x": 1500})
	assert.Equal(t, []string{"item:1", "user:2"}, s.hotNames())
}

func TestTheHottestKeysStay(t *testing.T) {
	s := simulate(t, 2)
	s.run(2*time.Second, 0, map[string]int{"a": 200, "b": 400})
	s.run(2*time.Second, 0, map[string]int{"a": 200, "b": 400, "c": 150, "d": 900})
	assert.Equal(t, []string{"b", "d"}, s.hotNames())
	assert.False(t, s.everHot["c"])
}

func TestMemoryIsBoundedWhateverTheKeys(t *testing.T) {
	s := simulate(t, 10, rules.Settings{Match: "*", Threshold: 2})
	long := strings.Repeat("x", 5000)
	for i := range 3000 {
		s.request(long+strconv.Itoa(i), 0)
		s.request(long+strconv.Itoa(i), 0)
	}
	records := 0
	for i := range 3000 {
		if rec, _ := s.Find(long + strconv.Itoa(i)); rec != nil {
			records++
			require.Less(t, len(rec.Name), 200)
		}
	}
	assert.Equal(t, 10+minCandidates, records)
	assert.LessOrEqual(t, len(s.contenders), minCandidates)
	assert.Len(t, s.everHot, 10, "long keys are told apart")
}

func TestAPinHoldsAKeyThatCoolsMeanwhile(t *testing.T) {
	s := simulate(t, 1)
	s.run(time.Second, 0, map[string]int{"k": 500})
	s.reserved = func(string) {
		s.run(3*time.Second, 0, nil)
		require.Empty(t, s.hotNames())
	}
	require.NoError(t, s.Pin(Process, "k", s.now+time.Hour, s.now))
	s.run(3*time.Second, 0, nil)
	assert.Equal(t, []string{"k"}, s.hotNames())
}

func TestANominationThatMeetsNewRulesFollowsThem(t *testing.T) {
	s := simulate(t, 10)
	s.reserved = func(string) {
		s.reserved = func(string) {}
		s.SetRules(compile(t, rules.Settings{Match: "k", Ignore: true}), s.now)
	}
	s.run(time.Second, 0, map[string]int{"k": 500})
	s.run(time.Second, 0, map[string]int{"reserved": 500})
	assert.Empty(t, s.everHot)
}

func TestHitsKeepAKeyHot(t *testing.T) {
	s := simulate(t, 10)
	s.run(time.Second, 0, map[string]int{"k": 500})
	k := s.Keys()[0]
	for range 50 {
		k.Hits.Add(20, 2000)
		s.pass(100 * time.Millisecond)
	}
	require.Equal(t, []string{"k"}, s.hotNames())
	read := k.Read(s.now)
	assert.InEpsilon(t, 200, float64(read.Absorbed)/read.Seconds, 0.15)
}

func TestAColdKeyCostsNoAllocation(t *testing.T) {
	s, keys := simulate(t, 10), make([]string, 1001)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	assert.Zero(t, testing.AllocsPerRun(len(keys)-1, func() {
		s.request(keys[0], 100)
		keys = keys[1:]
	}))
}

func TestALowThresholdFindsItsKeysAmongManyThatComeOnce(t *testing.T) {
	s := simulate(t, 4096, rules.Settings{Match: "*", Threshold: 10})
	for i := range 600_000 { // 200,000 a second, of which each of 500 keys has 20
		if i%20 == 0 {
			s.request("warm:"+strconv.Itoa(i/20%500), 0)
		} else {
			s.request("cold:"+strconv.Itoa(i), 0)
		}
		s.pass(5 * time.Microsecond)
	}
	assert.Greater(t, len(s.Keys()), 450)
}
