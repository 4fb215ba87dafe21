// Package outage tells the errors that pass, when Redis is unreachable,
// overloaded or not ready, from refusals. It lists the former, so that no
// refusal can be taken for an outage.
package outage

import (
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// answers are how error replies start, less an "ERR ". Most have no type in
// go-redis, and not all of our connections are go-redis's.
var answers = []string{
	"LOADING ", "BUSY ", "CLUSTERDOWN ", "MASTERDOWN ", "TRYAGAIN ", "max number of clients",
	"upstream failure", "no upstream host", // Envoy
	"redis temporary failure",                                                // Tair
	"Connection refused", "Connection timed out", "Connection reset by peer", // twemproxy
}

// unroutable are the texts of go-redis's errors that it exports no value for.
var unroutable = []string{
	"redis: all sentinels specified in configuration are unreachable",
	"redis: all ring shards are down",
	"redis: cluster has no nodes",
}

// Answer reports whether an error reply of a server or proxy stands for an outage.
func Answer(text string) bool {
	text = strings.TrimPrefix(text, "ERR ")
	return slices.ContainsFunc(answers, func(start string) bool { return strings.HasPrefix(text, start) })
}

type marked struct{ error }

func (m marked) Unwrap() error { return m.error }

// Mark returns err, which must not be nil, as one that stands for an outage.
func Mark(err error) error { return marked{err} }

// Is reports whether an error of go-redis stands for an outage.
func Is(err error) bool {
	if _, ok := errors.AsType[marked](err); ok || err == nil {
		return ok
	}
	if answer, ok := errors.AsType[redis.Error](err); ok {
		return Answer(answer.Error())
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert, such as for a client certificate
	}
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout() || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted) ||
		errors.Is(err, redis.ErrClusterTopologyUnhealthy) ||
		slices.ContainsFunc(unroutable, func(text string) bool { return strings.Contains(err.Error(), text) })
}
