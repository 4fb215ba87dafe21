package sharedread

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// source hands each fetch to the test, which answers it with a value; 0 fails it.
type source struct {
	Group[int]
	fetches  chan chan int
	deadline atomic.Pointer[time.Time] // of the latest fetch
}

func (s *source) enter() Turn[int] { return s.enterWith(context.Background()) }

func (s *source) enterWith(ctx context.Context) Turn[int] {
	return s.Enter(ctx, []byte("read"), func() Fetch[int] {
		return func(deadline time.Time) (int, bool) {
			s.deadline.Store(&deadline)
			answer := make(chan int)
			s.fetches <- answer
			value := <-answer
			return value, value != 0
		}
	})
}

// busy runs the test with the lane's leading turns taken.
func busy(t *testing.T, test func(t *testing.T, s *source, leader Turn[int])) {
	synctest.Test(t, func(t *testing.T) {
		s := &source{fetches: make(chan chan int, 10)}
		leader, second := s.enter(), s.enter()
		require.True(t, leader.Leads() && second.Leads())
		test(t, s, leader)
		second.Leave()
		synctest.Wait()
		assert.Empty(t, s.lanes)
		assert.Empty(t, s.fetches)
	})
}

func TestCallersShareOnlyAFetchSentAfterTheyCame(t *testing.T) {
	busy(t, func(t *testing.T, s *source, leader Turn[int]) {
		a, b := s.enter(), s.enter()
		leader.Leave()
		first := <-s.fetches
		late := s.enter()
		first <- 1
		<-s.fetches <- 2

		value, paid := a.Wait(t.Context())
		assert.Equal(t, 1, *value)
		assert.True(t, paid)
		value, paid = b.Wait(t.Context())
		assert.Equal(t, 1, *value)
		assert.False(t, paid)
		value, _ = late.Wait(t.Context())
		assert.Equal(t, 2, *value)
	})
}

func TestHungFetchesDelayABatchOnlyBriefly(t *testing.T) {
	busy(t, func(t *testing.T, s *source, leader Turn[int]) {
		defer leader.Leave()
		start := time.Now()
		waiter := s.enter()
		hung := <-s.fetches
		assert.Equal(t, Patience, time.Since(start))
		<-s.fetches <- 7
		value, _ := waiter.Wait(t.Context())
		assert.Equal(t, 7, *value)
		assert.Equal(t, 2*Patience+overdue, time.Since(start))
		hung <- 0
	})
}

func TestFailureIsNotSharedAndCancellationIsPrivate(t *testing.T) {
	busy(t, func(t *testing.T, s *source, leader Turn[int]) {
		failed := s.enter()
		leader.Leave()
		first := <-s.fetches
		cancelled, patient := s.enter(), s.enter()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		value, _ := cancelled.Wait(ctx)
		assert.Nil(t, value)

		first <- 0
		value, _ = failed.Wait(t.Context())
		assert.Nil(t, value)
		<-s.fetches <- 3
		value, _ = patient.Wait(t.Context())
		assert.Equal(t, 3, *value)
	})
}

func TestAFetchEndsWithItsLastCallerAndNoneIsSentForNobody(t *testing.T) {
	busy(t, func(t *testing.T, s *source, leader Turn[int]) {
		defer leader.Leave()
		within := func(d time.Duration) context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			t.Cleanup(cancel)
			return ctx
		}
		hasty := within(Patience / 2)
		s.enterWith(hasty).Wait(hasty)
		<-time.After(time.Second)
		require.Empty(t, s.fetches)

		want := time.Now().Add(time.Minute)
		s.enterWith(within(time.Second))
		s.enterWith(within(time.Minute))
		s.enterWith(within(time.Second))
		<-s.fetches <- 1
		assert.Equal(t, want, *s.deadline.Load())
	})
}
