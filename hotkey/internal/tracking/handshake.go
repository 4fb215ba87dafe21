package tracking

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/heatsink/heatsink/internal/outage"
)

// ClientName is the name of a link in CLIENT LIST.
const ClientName = "heatsink-tracking"

const handshakeTimeout = 5 * time.Second

var (
	errRefused = errors.New("the server refused")
	errReplica = errors.New("the server is a replica")
)

// refusal keeps only the code of a server's error, whose text may repeat a key
// or a password.
func refusal(step, text string) error {
	code, _, _ := strings.Cut(text, " ")
	if outage.Answer(text) {
		return fmt.Errorf("the server is not ready: %s", code)
	}
	return fmt.Errorf("%w %s: %.20q", errRefused, step, code)
}

// borrowed is a connection that go-redis may use, but not close.
type borrowed struct{ net.Conn }

func (borrowed) Close() error { return nil }

// handshake has go-redis set conn up like any of the node's, with its database
// and OnConnect, and then turns tracking on. It calls outdated, until ctx ends,
// when there are new credentials.
func handshake(ctx context.Context, conn net.Conn, node *redis.Options, outdated func()) (err error) {
	defer func() {
		if recover() != nil { // they may count on a caller's context values
			err = fmt.Errorf("%w the login: OnConnect or the credentials provider panicked", errRefused)
		}
	}()
	user, password, err := credentials(ctx, node, outdated)
	if err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return borrowed{conn}, nil },
		Addr:   node.Addr, DB: node.DB, OnConnect: node.OnConnect,
		Username: user, Password: password, AuthEmptyPassword: node.AuthEmptyPassword,
		ReadTimeout: handshakeTimeout, MaxRetries: -1, PoolSize: 1, PipelinePoolSize: -1, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	defer client.Close() //nolint:errcheck // it closes nothing

	pipe := client.Pipeline()
	hello := pipe.Hello(ctx, 3, "", "", "")
	pipe.Do(ctx, "CLIENT", "SETNAME", ClientName)
	pipe.Do(ctx, "CLIENT", "TRACKING", "OFF") // OnConnect may have chosen another mode
	track := pipe.Do(ctx, "CLIENT", "TRACKING", "ON")
	_, _ = pipe.Exec(ctx)
	switch {
	case hello.Err() != nil:
		return failed("the login", hello.Err())
	case hello.Val()["role"] == "replica":
		return errReplica
	}
	return failed("CLIENT TRACKING", track.Err())
}

func failed(step string, err error) error {
	if answer, ok := errors.AsType[redis.Error](err); ok {
		return refusal(step, answer.Error())
	}
	return err
}
