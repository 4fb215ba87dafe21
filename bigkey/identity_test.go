package bigkey

import (
	"bytes"
	"encoding/json"
	"net"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestAPlanSparesAnotherClusterAtTheSameAddress(t *testing.T) {
	t.Parallel()
	n := on(t, redistest.StartCluster(t, 1, 0).Primaries[0])
	fill(t, n, "set", "big", 400)
	p := planned(t, at(n.Addr), UnlinkOptions{Report: scanned(t, at(n.Addr), ScanOptions{})})

	do(t, n, "FLUSHALL")
	do(t, n, "CLUSTER RESET HARD")
	require.NoError(t, n.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	redistest.Await(t, "the new cluster takes writes", func() bool { return n.SAdd(t.Context(), "big", "m").Err() == nil })
	fill(t, n, "set", "big", 400)
	assert.Contains(t, ran(t, p, RunOptions{})["big"], "no longer the server")
	assert.True(t, n.has(t, "big"))
}

// A Sentinel that is reached through a tunnel may name 127.0.0.1, where we have a server of our own.
func TestASentinelsAddressThatLeadsElsewhereIsRefused(t *testing.T) {
	t.Parallel()
	watched, ours, sentinel := start(t), start(t), redistest.Start(t, "--sentinel")
	fill(t, watched, "set", "big", 400)
	fill(t, ours, "set", "big", 400)
	var target atomic.Value
	target.Store(watched.Addr)
	host, port, err := net.SplitHostPort(redistest.StartRewriter(t, func() string { return target.Load().(string) }, func(line string) string { return line }))
	require.NoError(t, err)
	admin := redistest.Closing(t, redis.NewSentinelClient(&redis.Options{Addr: sentinel.Addr}))
	require.NoError(t, admin.Monitor(t.Context(), "main", host, port, "1").Err())
	redistest.Await(t, "Sentinel knows the master", func() bool { return admin.Master(t.Context(), "main").Val()["runid"] != "" })
	server := at(sentinel.Addr)
	p := planned(t, server, UnlinkOptions{Report: scanned(t, server, ScanOptions{})})

	target.Store(ours.Addr) // the Sentinel keeps its connection
	_, err = Scan(t.Context(), server, ScanOptions{})
	assert.ErrorContains(t, err, "leads to another server")
	assert.Contains(t, ran(t, p, RunOptions{})["big"], "leads to another server")
	assert.True(t, ours.has(t, "big"))
}

func TestAReplicasAddressThatLeadsElsewhereIsNotScanned(t *testing.T) {
	t.Parallel()
	primary, stranger := start(t, "--repl-diskless-sync-delay", "0"), start(t)
	fill(t, primary, "set", "big", 400)
	start(t, "--replicaof", "127.0.0.1", strconv.Itoa(primary.Port), "--replica-announce-port", strconv.Itoa(stranger.Port))
	redistest.Await(t, "the replica is online", func() bool {
		return primary.Do(t.Context(), "WAIT", 1, 10).Val() == int64(1)
	})
	_, err := Scan(t.Context(), at(primary.Addr), ScanOptions{Replicas: true})
	assert.ErrorContains(t, err, "leads to another server")
}

func TestUnlinkSparesWhatSwapDBBroughtIn(t *testing.T) {
	t.Parallel()
	n := start(t)
	do(t, n, "SWAPDB 0 1") // before the scan, it does not matter
	fill(t, n, "hash", "catalog", 400)
	fill(t, n.db(t, 1), "hash", "catalog", 500)
	before := n.DBSize(t.Context()).Val() + n.db(t, 1).DBSize(t.Context()).Val()
	swap := func() { do(t, n, "SWAPDB 0 1") }
	fromScan := func() UnlinkOptions {
		saved, err := json.Marshal(scanned(t, at(n.Addr), ScanOptions{DB: new(1)}))
		require.NoError(t, err)
		r, err := ReadReport(bytes.NewReader(saved))
		require.NoError(t, err)
		return UnlinkOptions{Report: r}
	}
	want := "left: " + errSwapped.Error()

	opts := fromScan()
	swap()
	assert.Equal(t, want, ran(t, planned(t, at(n.Addr), opts), RunOptions{})["catalog"])
	for _, opts := range []UnlinkOptions{fromScan(), {Names: []string{"catalog"}}} {
		assert.Equal(t, want, ran(t, planned(t, at(n.Addr), opts), RunOptions{Audit: beforeRemoval(swap)})["catalog"])
	}
	require.Equal(t, before, n.DBSize(t.Context()).Val()+n.db(t, 1).DBSize(t.Context()).Val())

	opts = fromScan()
	opts.Report.Deployment.Swaps = nil // as in a report of the first release
	assert.Len(t, planned(t, at(n.Addr), opts).Keys, 1)
	assert.Equal(t, "unlinked", ran(t, planned(t, at(n.Addr), fromScan()), RunOptions{})["catalog"])
}
