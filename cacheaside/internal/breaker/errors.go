package breaker

import (
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/internal/outage"
)

// showsDown reports whether a probe's error is to open the breaker. A Dialer or
// a Limiter of the user's can fail with any error, so whatever keeps the probe
// from an answer counts.
func showsDown(err error) bool {
	_, answered := errors.AsType[redis.Error](err)
	return !Refused(err) && (outage.Is(err) || !answered)
}

// Refused reports whether err is no reason to turn to a database: a denial, a key
// of another type, or a closed client.
func Refused(err error) bool {
	return Denied(err) || errors.Is(err, redis.ErrClosed) || answerHas(err, "WRONGTYPE")
}

// Denied reports whether Redis will go on refusing the command until someone
// changes the credentials, the permissions or the configuration.
func Denied(err error) bool {
	return redis.IsAuthError(err) || redis.IsPermissionError(err) || answerHas(err,
		"The user executing the script can't", // up to Redis 7.0
		"ACL failure in script",               // later, and Valkey
		"ERR unknown command",
		"command called from", // unknown, in a script
		"DB index is out of range")
}

// answerHas is for the answers that go-redis has no type for. One from inside a
// script may have any beginning.
func answerHas(err error, wordings ...string) bool {
	answer, ok := errors.AsType[redis.Error](err)
	return ok && slices.ContainsFunc(wordings, func(wording string) bool { return strings.Contains(answer.Error(), wording) })
}
