package tracking

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/wire"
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
func refusal(command string, m wire.Reply) error {
	code, _, _ := strings.Cut(m.Text, " ")
	if slices.Contains([]string{"BUSY", "LOADING", "MASTERDOWN"}, code) || strings.HasPrefix(m.Text, "ERR max number of clients") {
		return fmt.Errorf("the server is not ready: %s", code)
	}
	return fmt.Errorf("%w %s: %.20q", errRefused, command, code)
}

func handshake(conn net.Conn, r *wire.Reader, opts *redis.Options, user, password string) error {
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
	exchange := func(args ...string) (m wire.Reply, err error) {
		if _, err := conn.Write(wire.AppendCommand(nil, args...)); err != nil {
			return m, err
		}
		if err = r.Read(&m); err == nil && m.Err() != nil {
			err = refusal(args[0], m)
		}
		return m, err
	}

	server, err := exchange(hello...)
	if err != nil {
		return err
	}
	if server.Field("role").Text == "replica" {
		return errReplica
	}
	if _, err := exchange("CLIENT", "SETNAME", ClientName); err != nil && !errors.Is(err, errRefused) {
		return err
	}
	_, err = exchange("CLIENT", "TRACKING", "ON")
	return err
}
