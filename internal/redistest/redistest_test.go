package redistest

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

func TestClusterMovesASlotWithItsKeys(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, 2, 1)
	require.NoError(t, c.Client(t).Set(t.Context(), "b", "v", 0).Err())
	require.Same(t, c.Primaries[0], c.Owner(t, "b"))
	c.MoveSlot(t, "b", c.Primaries[1])
	require.Equal(t, "v", c.Primaries[1].Client(t).Get(t.Context(), "b").Val())
}

func TestSentinelFailsOver(t *testing.T) {
	t.Parallel()
	s := StartSentinel(t)
	s.Failover(t)
	require.NoError(t, s.Client(t).Set(t.Context(), "k", "v", 0).Err())
	require.Equal(t, "v", s.Replica.Client(t).Get(t.Context(), "k").Val())
}

func TestTLSThroughAProxy(t *testing.T) {
	t.Parallel()
	server, cert := StartTLS(t)
	proxy := StartProxy(t, server)
	rdb := Closing(t, redis.NewClient(&redis.Options{Addr: proxy.Addr, TLSConfig: cert.Config}))
	require.NoError(t, rdb.Ping(t.Context()).Err())
	proxy.Refuse()
	require.Error(t, rdb.Ping(t.Context()).Err())
}
