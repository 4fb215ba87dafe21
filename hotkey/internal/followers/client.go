package followers

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/heatsink/heatsink/hotkey/internal/detour"
)

const (
	// connectionTimeout frees a connection that hangs. Callers have left long before.
	connectionTimeout = 2 * time.Second
	// poolSize gives a batch.Queue four connections.
	poolSize = 8
)

var errOwnDialer = errors.New("a failover client's own Dialer cannot be pointed at a follower; use NewFailoverClusterClient")

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// clientFor returns a client of a follower, whose connections are set up like
// those of its primary. It does not use the network.
func (s *Set) clientFor(primary *redis.Client, addr string) *redis.Client {
	node := primary.Options()
	opts := &redis.Options{
		Addr: addr, Dialer: node.Dialer, TLSConfig: node.TLSConfig, OnConnect: node.OnConnect,
		Protocol: node.Protocol, DB: node.DB, ClientName: node.ClientName, DisableIdentity: true,
		Username: node.Username, Password: node.Password, AuthEmptyPassword: node.AuthEmptyPassword,
		CredentialsProvider: node.CredentialsProvider, CredentialsProviderContext: node.CredentialsProviderContext,
		StreamingCredentialsProvider: node.StreamingCredentialsProvider,
		ConnMaxIdleTime:              node.ConnMaxIdleTime, ConnMaxLifetime: node.ConnMaxLifetime,

		DialTimeout: connectionTimeout, ReadTimeout: connectionTimeout, DialerRetries: 1, MaxRetries: -1,
		PoolSize: poolSize, PipelinePoolSize: -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if s.site.Topology.Failover() {
		opts.Dialer = pastSentinel(node)
	}
	if s.cluster {
		opts.OnConnect = readOnly(node.OnConnect)
	}
	return redis.NewClient(opts)
}

// pastSentinel stands in for a failover client's Dialer, which ignores the address
// and hides the user's own. That may add TLS, so the password goes out in the
// clear only where it does to the primary too.
func pastSentinel(node *redis.Options) dialer {
	dial := redis.NewDialer(&redis.Options{DialTimeout: connectionTimeout, TLSConfig: node.TLSConfig})
	if node.TLSConfig != nil {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := node.Dialer(ctx, network, node.Addr)
		if err != nil {
			return nil, err
		}
		_ = conn.Close()
		if _, plain := conn.(*net.TCPConn); !plain {
			return nil, errOwnDialer
		}
		return dial(ctx, network, addr)
	}
}

// readOnly adds READONLY to an OnConnect. A ClusterClient may have servers that
// are no cluster, which refuse that and do not need it.
func readOnly(onConnect func(context.Context, *redis.Conn) error) func(context.Context, *redis.Conn) error {
	return func(ctx context.Context, conn *redis.Conn) error {
		if err := conn.ReadOnly(ctx).Err(); !detour.Answered(err) {
			return err
		}
		if onConnect == nil {
			return nil
		}
		return onConnect(ctx, conn)
	}
}
