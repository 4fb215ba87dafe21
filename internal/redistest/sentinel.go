package redistest

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// MasterName is the name under which the Sentinel knows its primary.
const MasterName = "main"

// Sentinel is a primary, its replica and the one Sentinel that watches them.
// The fields give the roles at its start.
type Sentinel struct {
	Primary, Replica, Sentinel *Server
}

// StartSentinel runs the three servers; args go to the two that hold data.
func StartSentinel(tb testing.TB, args ...string) *Sentinel {
	tb.Helper()
	ctx := tb.Context()
	args = append([]string{"--repl-diskless-sync-delay", "0"}, args...)
	s := &Sentinel{Primary: Start(tb, args...), Replica: Start(tb, args...), Sentinel: Start(tb, "--sentinel")}
	port := strconv.Itoa(s.Primary.Port)
	replica := s.Replica.Client(tb)
	require.NoError(tb, replica.Do(ctx, "replicaof", host, port).Err())
	AwaitCaughtUp(tb, s.Primary.Client(tb), replica)

	admin := s.admin(tb)
	require.NoError(tb, admin.Monitor(ctx, MasterName, host, port, "1").Err())
	require.NoError(tb, admin.Set(ctx, MasterName, "down-after-milliseconds", "2000").Err())
	Await(tb, "Sentinel knows the replica", func() bool {
		replicas := admin.Replicas(ctx, MasterName).Val()
		return len(replicas) == 1 && replicas[0]["master-link-status"] == "ok"
	})
	return s
}

func (s *Sentinel) admin(tb testing.TB) *redis.SentinelClient {
	return Closing(tb, redis.NewSentinelClient(&redis.Options{Addr: s.Sentinel.Addr}))
}

// Options returns the options of a failover client for these servers.
func (s *Sentinel) Options() *redis.FailoverOptions {
	return &redis.FailoverOptions{MasterName: MasterName, SentinelAddrs: []string{s.Sentinel.Addr}}
}

// Client returns a failover client that is closed when the test ends.
func (s *Sentinel) Client(tb testing.TB) *redis.Client {
	return Closing(tb, redis.NewFailoverClient(s.Options()))
}

// Failover promotes the replica, and waits until Sentinel names it as the primary.
func (s *Sentinel) Failover(tb testing.TB) {
	tb.Helper()
	admin := s.admin(tb)
	Await(tb, "Sentinel accepts a failover", func() bool { return admin.Failover(tb.Context(), MasterName).Err() == nil })
	Await(tb, "the replica is promoted", func() bool {
		addr := admin.GetMasterAddrByName(tb.Context(), MasterName).Val()
		return len(addr) == 2 && addr[1] == strconv.Itoa(s.Replica.Port)
	})
}
