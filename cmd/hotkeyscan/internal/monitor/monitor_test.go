package monitor

import (
	"context"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/redistest"
)

func TestParseKeepsOnlyKeys(t *testing.T) {
	for line, want := range map[string]Request{
		`[2 10.0.0.7:51] "SET" "k" "v"`:               {2, "10.0.0.7", "set", true, []string{"k"}},
		`[0 [::1]:51] "mget" "b" "" "b"`:              {0, "::1", "mget", false, []string{"", "b"}},
		`[0 lua] "get" "\x00\xff\n\r\t\a\b\"\\x41"`:   {0, "lua", "get", false, []string{"\x00\xff\n\r\t\a\b\"\\x41"}},
		`[0 unix:/run/r.sock] "AUTH" "hunter2"`:       {0, "unix:/run/r.sock", "auth", false, nil},
		`[0 lua] "module.login" "hunter2"`:            {0, "lua", "", false, nil},
		`[0 lua] "mset" "a" "\" \"v" "b" "cut sho\x4`: {0, "lua", "mset", true, []string{"a", "b"}},
		`[0 lua] "get" "cut sho`:                      {0, "lua", "get", false, nil},
	} {
		text := []byte("+1700000000.000001 " + line)
		got, ok := new(parser).parse(text)
		clear(text)
		assert.True(t, ok, line)
		assert.Equal(t, want, got, line)
	}
}

func TestDutyTakesAllThatIsUsefulAndAffordable(t *testing.T) {
	for _, c := range []struct {
		rate, wantLines float64
		perLine         time.Duration
	}{
		{100, 100, lineCost}, {1e4, enoughLines, lineCost}, {2e6, enoughLines, lineCost},
		{1e4, 500, 50 * time.Microsecond}, {1e4, 250, time.Millisecond},
	} {
		var duty Duty
		var total, lost time.Duration
		var lines float64
		for total < time.Minute {
			length, round := duty.Next()
			n := int(math.Round(c.rate * length.Seconds()))
			s := Slice{Requests: make([]Request, n), length: length, cost: time.Duration(n) * c.perLine}
			total, lost, lines = total+max(round, duty.Record(s)), lost+min(s.cost, length), lines+float64(n)
		}
		assert.LessOrEqual(t, lost.Seconds()/total.Seconds(), loadShare*1.001, c)
		assert.InEpsilon(t, c.wantLines, lines/total.Seconds(), 0.1, c)
	}
}

func tapOn(t *testing.T, addr string) *Tap {
	dialer := &deployment.Dialer{Addr: addr, Timeout: time.Minute, Share: 1}
	tap := &Tap{Dial: func(ctx context.Context) (*deployment.Conn, error) { return dialer.Dial(ctx, addr) }}
	t.Cleanup(tap.Close)
	return tap
}

func TestASliceEndsThoughNobodyReads(t *testing.T) {
	for role, args := range map[string][]string{"primary": nil, "replica": {"--replicaof", "127.0.0.1", "{port}"}} {
		t.Run(role, func(t *testing.T) {
			s := redistest.Start(t, args...)
			rdb := s.Client(t)
			var frozen atomic.Bool
			thaw := make(chan struct{})
			tap := tapOn(t, redistest.StartRewriter(t, func() string { return s.Addr }, func(line string) string {
				if frozen.Load() {
					<-thaw
				}
				return line
			}))
			require.NoError(t, tap.connect(t.Context()))
			assert.Equal(t, role == "primary", tap.canWait)
			frozen.Store(true)
			done := make(chan error, 1)
			go func() {
				_, err := tap.Take(t.Context(), 20*time.Millisecond)
				done <- err
			}()
			redistest.Await(t, "RESET", func() bool {
				calls, _ := redistest.Calls(t.Context(), rdb, "reset")
				return calls == 1
			})
			assert.NotRegexp(t, `flags=\w*O`, rdb.ClientList(t.Context()).Val())
			close(thaw)
			require.NoError(t, <-done)
		})
	}
}

func TestAHugeValueEndsTheSliceAndIsNotKept(t *testing.T) {
	s := redistest.Start(t)
	rdb, tap := s.Client(t), tapOn(t, s.Addr)
	done := make(chan Slice, 1)
	go func() {
		slice, err := tap.Take(t.Context(), time.Hour)
		assert.NoError(t, err)
		done <- slice
	}()
	monitored := func() bool { return regexp.MustCompile(`flags=\w*O`).MatchString(rdb.ClientList(t.Context()).Val()) }
	redistest.Await(t, "MONITOR", monitored)
	require.NoError(t, rdb.Set(t.Context(), "big", strings.Repeat("v", 4<<20), 0).Err())
	slice := <-done
	assert.Equal(t, []string{"big"}, slice.Requests[len(slice.Requests)-1].Keys)
	assert.Less(t, cap(tap.line), 2<<20)
	assert.False(t, slices.Contains(tap.line[:cap(tap.line)], 'v'))
	redistest.Await(t, "MONITOR to end", func() bool { return !monitored() })
}
