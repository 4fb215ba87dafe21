package hotkey

import (
	"errors"
	"io"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"
)

var errNoRoute = errors.New("no node is known for the key")

// isOutage reports whether err says that Redis is unreachable, overloaded or
// not ready. It lists what is covered, so that no refusal can pass for one.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert, such as for a client certificate
	}
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, errNoRoute) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) ||
		redis.IsLoadingError(err) || redis.IsClusterDownError(err) || redis.IsMasterDownError(err) ||
		redis.IsTryAgainError(err) || redis.IsMaxClientsError(err) || redis.HasErrorPrefix(err, "BUSY ") ||
		strings.Contains(err.Error(), "all sentinels specified in configuration are unreachable")
}
