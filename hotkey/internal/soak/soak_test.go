// Package soak runs mixed load through the hook while its servers and links
// fail, and holds every reply against the promises. `make soak` runs it for
// minutes; by default it goes through each fault once.
package soak

import (
	"context"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/heatsink/heatsink/hotkey"
	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/redistest"
)

var (
	duration = flag.Duration("soak", 0, "how long to go on with each deployment, beyond one round of faults")
	seed     = flag.Uint64("seed", 1, "decides the order of the faults, their victims, and which deployment has BatchAll")
	bg       = context.Background()
)

const (
	maxStale = 200 * time.Millisecond
	maxDelay = 5 * time.Millisecond
)

func TestMain(m *testing.M) {
	logging.Disable()
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

type key struct {
	*ledger
	name     string
	maxStale time.Duration
	interval time.Duration // between outside writes
}

type run struct {
	*deployment
	hook *hotkey.Hook
	keys []key

	writing   sync.RWMutex // held exclusively by faults that lose or move data
	failovers atomic.Int64 // odd while there may be two primaries
	checked   atomic.Int64
	worst     atomic.Int64
}

func TestSentinel(t *testing.T) { soak(t, sentinelDeployment(t), 0, *seed%2 == 0) }
func TestCluster(t *testing.T)  { soak(t, clusterDeployment(t), 2, *seed%2 == 1) }

func soak(t *testing.T, d *deployment, replicas int, batchAll bool) {
	hook, err := hotkey.New(d.client, hotkey.Config{Threshold: 20, BatchAll: batchAll, Fleet: &hotkey.Fleet{Name: "soak"}, Rules: []hotkey.Rule{
		{Match: "delayed:*", MaxDelay: maxDelay},
		{Match: "local:*", MaxStale: maxStale},
		{Match: "both:*", MaxStale: maxStale, Replicas: replicas},
		{Match: "copies:*", MaxStale: maxStale, Replicas: replicas, SkipLocal: replicas > 0},
		{Match: "long:*", MaxStale: time.Hour, StaleIfError: time.Hour},
	}})
	require.NoError(t, err)
	d.client.AddHook(redistest.Closing(t, hook))
	r := &run{deployment: d, hook: hook}
	for _, kind := range []string{"exact", "delayed", "local", "both", "copies"} {
		for _, interval := range []time.Duration{10 * time.Millisecond, 3 * maxStale} {
			k := key{newLedger(), kind + ":" + interval.String(), maxStale, interval}
			if kind == "exact" || kind == "delayed" {
				k.maxStale = 0
			}
			r.keys = append(r.keys, k)
		}
	}
	stop := r.startLoad()
	defer stop()

	random := rand.New(rand.NewPCG(*seed, 0))
	faults := commonFaults(d, func() *redistest.Server { return d.primaries()[random.IntN(len(d.primaries()))] })
	maps.Copy(faults, d.faults)
	names := slices.Sorted(maps.Keys(faults))
	t.Log("seed", *seed)
	var levels []usage
	for start := time.Now(); len(levels) == 0 || time.Since(start) < *duration; {
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			r.awaitAbsorbing()
			t.Log(name)
			faults[name](r)
			r.hold()
			require.False(t, t.Failed(), "during or after: %s", name)
		}
		r.awaitAbsorbing()
		levels = append(levels, r.usage())
	}
	t.Logf("%d replies checked; the worst lagged %v; after each round: %+v", r.checked.Load(), time.Duration(r.worst.Load()), levels)
	first, last := levels[0], levels[len(levels)-1]
	assert.Less(t, last.Goroutines, 2*first.Goroutines+50)
	assert.Less(t, last.Connections, 2*first.Connections+20)
	assert.Less(t, last.HeapMiB, 2*first.HeapMiB+16)

	stop()
	require.NoError(t, hook.Close())
	redistest.Await(t, "the hook has left nothing behind", func() bool {
		stacks := make([]byte, 1<<22)
		stacks = stacks[:runtime.Stack(stacks, true)]
		others := strings.ReplaceAll(string(stacks), "heatsink/hotkey/internal/soak", "")
		for _, name := range []string{"heatsink/hotkey.", "heatsink/hotkey/internal/", "heatsink/localcache", "ristretto"} {
			if strings.Contains(others, name) {
				return false
			}
		}
		return !strings.Contains(r.clientLists(), "heatsink-tracking")
	})
}

// hold lets the load run for long enough that a stale entry would show.
func (r *run) hold() { <-time.After(3 * maxStale) }

func (r *run) awaitAbsorbing() {
	redistest.Await(r.t, "the hook absorbs reads again", func() bool {
		absorbed := 0
		for _, k := range r.hook.Hot() {
			if strings.HasPrefix(k.Name, "local:") && k.Absorbed > k.Reads/4 && r.client.Exists(hotkey.Fresh(bg), k.Name).Val() == 1 {
				absorbed++
			}
		}
		return absorbed == 2
	})
}

// wipe runs a fault after which all keys are missing.
func (r *run) wipe(fault func()) {
	r.writing.Lock()
	defer r.writing.Unlock()
	for _, k := range r.keys {
		k.begin(true)
	}
	fault()
	for _, k := range r.keys {
		k.commit()
	}
}

// failOver loses no acknowledged outside write, so that the ledgers stay true.
func (r *run) failOver(primary, replica *redistest.Server, fault func()) {
	r.writing.Lock()
	defer r.writing.Unlock()
	redistest.AwaitCaughtUp(r.t, r.admins[primary], r.admins[replica])
	for _, k := range r.keys {
		k.strand()
	}
	fault()
}

type usage struct{ Goroutines, Connections, HeapMiB int }

func (r *run) clientLists() (all string) {
	for _, admin := range r.admins {
		all += admin.ClientList(bg).Val()
	}
	return all
}

func (r *run) usage() usage {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return usage{runtime.NumGoroutine(), strings.Count(r.clientLists(), "\n"), int(memory.HeapAlloc >> 20)}
}

func (r *run) startLoad() (stop func()) {
	ctx, cancel := context.WithCancel(bg)
	var workers sync.WaitGroup
	every := func(interval time.Duration, step func()) {
		workers.Go(func() {
			ticks := time.NewTicker(interval)
			defer ticks.Stop()
			for ; ctx.Err() == nil; <-ticks.C {
				step()
			}
		})
	}
	for _, k := range r.keys {
		every(k.interval, func() { r.writeOutside(ctx, k) })
		every(20*time.Millisecond, func() {
			k.sawPlainly(r.check(k, 0, func() (string, error) { return r.client.Get(hotkey.Fresh(bg), k.name).Result() }))
		})
		for range 3 {
			every(5*time.Millisecond, func() { r.check(k, k.maxStale, func() (string, error) { return r.read(k.name) }) })
		}
	}
	for _, name := range []string{"exact:own", "long:own", "both:own"} {
		every(100*time.Millisecond, func() { r.checkOwnWrite(name) })
		every(5*time.Millisecond, func() { r.client.Get(bg, name) })
	}
	for _, kind := range []string{"exact", "delayed"} {
		every(20*time.Millisecond, func() { r.checkIncrements(kind + ":counters") })
		every(20*time.Millisecond, func() { r.checkEchoes(func() string { return kind + ":echo" }) })
	}
	every(50*time.Millisecond, func() { r.checkEchoes(func() string { return "cold:" + strconv.Itoa(rand.Int()) }) })
	every(2*maxStale, r.writeExpiring)
	every(5*time.Millisecond, r.checkExpiring)
	every(2*time.Millisecond, func() { r.client.Get(bg, "local:cold:"+strconv.Itoa(rand.Int())) })
	return func() {
		cancel()
		workers.Wait()
	}
}

func (r *run) writeOutside(ctx context.Context, k key) {
	r.writing.RLock()
	defer r.writing.RUnlock()
	for value := k.begin(false); ctx.Err() == nil; <-time.After(5 * time.Millisecond) {
		if r.outside().Set(bg, k.name, value, 0).Err() == nil {
			k.commit()
			return
		}
	}
}

// read takes one of the ways to read a key, and spoils the reply where it can.
func (r *run) read(name string) (string, error) {
	switch rand.IntN(4) {
	case 0:
		return r.hook.Get(bg, name)
	case 1:
		values, err := r.client.MGet(bg, name).Result()
		if err != nil {
			return "", err
		}
		defer clear(values)
		value, _ := values[0].(string)
		return value, nil
	case 2:
		pipe := r.client.Pipeline()
		get := pipe.Get(bg, name)
		_, _ = pipe.Exec(bg)
		return get.Result()
	}
	value, err := r.client.Get(bg, name).Bytes()
	defer clear(value)
	return string(value), err
}

// check returns the value that it has checked.
func (r *run) check(k key, allowed time.Duration, read func() (string, error)) string {
	start := clock.Now()
	value, err := read()
	if err != nil && !errors.Is(err, redis.Nil) {
		assert.NotErrorIs(r.t, err, context.Canceled)
		assert.NotContains(r.t, err.Error(), "hotkey")
		return ""
	}
	lag := k.lag(value, start)
	assert.True(r.t, value == "" || number(value) > 0, "%s: the value %q was never written", k.name, value)
	assert.LessOrEqual(r.t, lag, allowed, "%s: the value %q", k.name, value)
	r.checked.Add(1)
	if int64(lag) > r.worst.Load() {
		r.worst.Store(int64(lag))
	}
	return value
}

// checkOwnWrite lets pass a write that the server itself has lost.
func (r *run) checkOwnWrite(name string) {
	written := clock.Now().String()
	if r.client.Set(bg, name, written, 0).Err() != nil {
		return
	}
	for range 5 {
		if value, err := r.read(name); (err == nil || errors.Is(err, redis.Nil)) && value != written {
			assert.NotEqual(r.t, written, r.client.Get(hotkey.Fresh(bg), name).Val(), "%s read as %q after an own write", name, value)
		}
	}
}

func (r *run) writeExpiring() {
	r.writing.RLock()
	defer r.writing.RUnlock()
	deadline := time.Now().Add(maxStale).UnixMilli()
	pipe := r.outside().TxPipeline()
	pipe.Set(bg, "long:expiring", deadline, 0)
	pipe.Do(bg, "pexpireat", "long:expiring", deadline)
	_, _ = pipe.Exec(bg)
}

func (r *run) checkExpiring() {
	start := time.Now().UnixMilli()
	if value, err := r.read("long:expiring"); err == nil && value != "" {
		assert.LessOrEqual(r.t, start, int64(number(value))+2, "the key outlived its TTL")
	}
}
