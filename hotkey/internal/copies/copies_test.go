package copies

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/hotkey/internal/batch"
	"github.com/heatsink/heatsink/hotkey/internal/detour"
	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

var hourly = Read{Key: "item:{42}", Signature: "\x01get\x01", Template: new(reply.GetTemplate("item:{42}")), MaxStale: time.Hour, Copies: 1}

func text(t *testing.T, value string) reply.Reply {
	cmd := redis.NewStringCmd(t.Context())
	cmd.SetVal(value)
	r, _ := reply.Take(cmd, nil)
	return r
}

func newSpot(t *testing.T) *spot {
	client := redistest.Start(t).Client(t)
	queue := batch.NewOwn(batch.Node{Options: client.Options(), Stats: client.PoolStats, Pipeline: func(ctx context.Context, cmds []redis.Cmder) error {
		return client.Process(ctx, cmds[0])
	}})
	return &spot{name: "copy", shard: &shard{client: client, route: detour.New(queue, func(error) {})}}
}

// fillWith runs meanwhile between the lease and the fill.
func (at *spot) fillWith(t *testing.T, value string, ttl time.Duration, meanwhile func()) error {
	return at.fill(t.Context(), hourly, func() (reply.Reply, time.Duration, error) {
		meanwhile()
		return text(t, value), ttl, nil
	})
}

// age stands for that much time passing.
func (at *spot) age(t *testing.T, d time.Duration) {
	require.NoError(t, at.client.PExpire(t.Context(), at.name, at.client.PTTL(t.Context(), at.name).Val()-d).Err())
}

// patientRead outlasts a stall of the machine.
func (at *spot) patientRead(t *testing.T, timed bool) (found *Copy, err error) {
	redistest.Await(t, "the server answers in time", func() bool {
		found, err = at.read(t.Context(), hourly.Template, timed)
		return !errors.Is(err, errNoAnswer)
	})
	return found, err
}

func (at *spot) require(t *testing.T, value string, fresh time.Duration) *Copy {
	t.Helper()
	found, err := at.patientRead(t, true)
	require.NoError(t, err)
	require.Equal(t, value, found.Reply.Text())
	require.True(t, fresh-time.Minute < found.Fresh && found.Fresh < fresh, found.Fresh)
	return found
}

func TestACopysLifeCountsFromItsLease(t *testing.T) {
	at := newSpot(t)
	require.NoError(t, at.fillWith(t, "first", clock.Forever, func() {
		_, err := at.patientRead(t, false)
		assert.Equal(t, redis.Nil, err, "a lease is no value")
		at.age(t, 10*time.Minute)
	}))
	assert.GreaterOrEqual(t, at.require(t, "first", 50*time.Minute).TTL, clock.Forever)
	assert.Equal(t, redis.Nil, at.fillWith(t, "too early", clock.Forever, func() { t.Error("a young copy was leased") }))

	at.age(t, 25*time.Minute)
	require.NoError(t, at.fillWith(t, "renewed", 3*time.Hour, func() {
		at.require(t, "first", 25*time.Minute)
		assert.Equal(t, redis.Nil, at.fillWith(t, "rival", clock.Forever, func() { t.Error("it was leased twice") }))
		at.age(t, 20*time.Minute)
	}))
	found := at.require(t, "renewed", 40*time.Minute)
	assert.Equal(t, 2*time.Hour, found.TTL-found.Fresh)
}

func TestACopyEndsWithItsKey(t *testing.T) {
	at := newSpot(t)
	require.NoError(t, at.fillWith(t, "v", 15*time.Minute, func() { at.age(t, 20*time.Minute) }))
	assert.Zero(t, at.client.Exists(t.Context(), at.name).Val())
	require.NoError(t, at.fillWith(t, "v", 15*time.Minute, func() { at.age(t, 5*time.Minute) }))
	found := at.require(t, "v", 10*time.Minute)
	assert.Equal(t, found.Fresh, found.TTL)
}

func TestASlowReaderCannotFillAnothersLease(t *testing.T) {
	at := newSpot(t)
	require.NoError(t, at.fillWith(t, "old", clock.Forever, func() {
		at.age(t, 2*time.Hour)
		require.NoError(t, at.fillWith(t, "new", clock.Forever, func() {}))
	}))
	at.require(t, "new", time.Hour)
}

func TestALeaseCallThatArrivesTwiceRevivesNothing(t *testing.T) {
	at := newSpot(t)
	lease := func() []string {
		lease, err := leaseScript.Run(t.Context(), at.client, []string{at.name}, "seed", time.Hour.Milliseconds()).StringSlice()
		require.NoError(t, err)
		return lease
	}
	first := lease()
	at.age(t, 2*time.Hour)
	lease()
	filled, err := fillScript.Run(t.Context(), at.client, []string{at.name}, first[0], first[1], first[1], "old").Bool()
	require.NoError(t, err)
	assert.False(t, filled)
}

func TestVersion1StaysReadable(t *testing.T) {
	assert.Equal(t, "item:{42~7}:~heatsink1:2f1e47dd6b5f990ff14adff9:7", copyName(hourly.Key, suffix(hourly, 3), 7))
	r, slack, err := decode("HSR1----------------\x00\x00\x00\x00\x00\x00\x03\xe8\x42hi", hourly.Template)
	require.NoError(t, err)
	assert.Equal(t, "hi", r.Text())
	assert.Equal(t, time.Second, slack)

	other := hourly
	other.MaxStale++
	assert.NotEqual(t, suffix(hourly, 3), suffix(other, 3), "another MaxStale shares no copies")
}

func FuzzDecode(f *testing.F) {
	f.Add("HSR1----------------\xff\xff\xff\xff\xff\xff\xff\xff\x82\x41a\xf6", byte(2))
	f.Add("HSR1----------------\x00", byte(1))
	f.Fuzz(func(t *testing.T, content string, n byte) {
		ctx := t.Context()
		cmds := []redis.Cmder{redis.NewStringCmd(ctx), redis.NewIntCmd(ctx), redis.NewCmd(ctx), redis.NewZSliceCmd(ctx), redis.NewMapStringStringCmd(ctx)}
		template := reply.NewTemplate(cmds[int(n)%len(cmds)], nil)
		r, _, err := decode(content, &template)
		if err != nil {
			require.True(t, errors.Is(err, errForeign) || errors.Is(err, redis.Nil), err)
		} else if err = r.Answer(template.Cmd(ctx)); err != nil {
			require.Equal(t, redis.Nil, err)
		}
	})
}
