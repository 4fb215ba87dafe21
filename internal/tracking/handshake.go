package tracking

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
)

// ClientName is the name of a link in CLIENT LIST.
const ClientName = "heatsink-tracking"

const handshakeTimeout = 5 * time.Second

var (
	errRefused = errors.New("the server refused")
	errReplica = errors.New("the server is a replica")
)

// refusal keeps only the error's code: a server that does not know HELLO echoes
// its arguments, password included.
func refusal(command string, m message) error {
	code, _, _ := strings.Cut(m.text, " ")
	if slices.Contains([]string{"BUSY", "LOADING", "MASTERDOWN"}, code) || strings.HasPrefix(m.text, "ERR max number of clients") {
		return fmt.Errorf("the server is not ready: %s", code)
	}
	return fmt.Errorf("%w %s: %.20q", errRefused, command, code)
}

func handshake(conn net.Conn, r *bufio.Reader, opts *redis.Options, user, password string) error {
	hello := []string{"HELLO", "3"}
	if password != "" || user != "" && opts.AuthEmptyPassword {
		if user == "" {
			user = "default"
		}
		hello = append(hello, "AUTH", user, password)
	}
	if err := conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	exchange := func(args ...string) (message, error) {
		if _, err := conn.Write(appendCommand(nil, args...)); err != nil {
			return message{}, err
		}
		m, err := readMessage(r)
		if err == nil && m.failed() {
			err = refusal(args[0], m)
		}
		return m, err
	}

	server, err := exchange(hello...)
	if err != nil {
		return err
	}
	for i := 0; i+1 < len(server.items); i += 2 {
		if server.items[i].text == "role" && server.items[i+1].text == "replica" {
			return errReplica
		}
	}
	if _, err := exchange("CLIENT", "SETNAME", ClientName); err != nil && !errors.Is(err, errRefused) {
		return err
	}
	_, err = exchange("CLIENT", "TRACKING", "ON")
	return err
}

// credentials follows go-redis's order of precedence. Until ctx ends, it calls
// outdated when a streaming provider hands out new ones.
func credentials(ctx context.Context, opts *redis.Options, outdated func()) (user, password string, err error) {
	defer func() {
		if recover() != nil { // it may count on a caller's context values
			err = fmt.Errorf("%w credentials: the provider panicked", errRefused)
		}
	}()
	switch {
	case opts.StreamingCredentialsProvider != nil:
		return subscribe(ctx, opts.StreamingCredentialsProvider, &rotation{outdated: outdated})
	case opts.CredentialsProviderContext != nil:
		return opts.CredentialsProviderContext(ctx)
	case opts.CredentialsProvider != nil:
		user, password = opts.CredentialsProvider()
		return user, password, nil
	}
	return opts.Username, opts.Password, nil
}

func subscribe(ctx context.Context, provider auth.StreamingCredentialsProvider, r *rotation) (user, password string, err error) {
	var current auth.Credentials
	var unsubscribe auth.UnsubscribeFunc
	if p, ok := provider.(auth.ContextStreamingCredentialsProvider); ok {
		current, unsubscribe, err = p.SubscribeWithContext(ctx, r)
	} else {
		current, unsubscribe, err = provider.Subscribe(r)
	}
	if err != nil {
		return "", "", err
	}
	if unsubscribe != nil {
		context.AfterFunc(ctx, func() { _ = unsubscribe() })
	}
	r.inUse.Store(new(current.RawCredentials()))
	user, password = current.BasicAuth()
	return user, password, nil
}

type rotation struct {
	inUse    atomic.Pointer[string]
	outdated func()
}

func (r *rotation) OnNext(next auth.Credentials) {
	if inUse := r.inUse.Load(); inUse != nil && *inUse != next.RawCredentials() {
		r.outdated()
	}
}

// OnError leaves the link as it is: the server ends it if the credentials lapse.
func (*rotation) OnError(error) {}
