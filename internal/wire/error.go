package wire

import (
	"errors"
	"strings"

	"github.com/heatsink/heatsink/internal/outage"
)

// Error is a server's answer to a command that it did not run. It is safe to print.
type Error string

func (e Error) Error() string { return string(e) }

// Answered reports whether err is a server's answer, after which the connection is still good.
func Answered(err error) bool { return answer(err) != "" }

// HasCode reports whether err is an answer that starts with one of the codes, such as "OOM".
func HasCode(err error, codes ...string) bool {
	first, _, _ := strings.Cut(answer(err), " ")
	for _, code := range codes {
		if first == code {
			return true
		}
	}
	return false
}

// Outage reports whether err is an answer that says to try again later.
func Outage(err error) bool { return outage.Answer(answer(err)) }

// Redirected reports whether a cluster node says that the key is elsewhere or on its way there.
func Redirected(err error) bool { return HasCode(err, "MOVED", "ASK", "TRYAGAIN") }

// Unknown reports whether the server lacks the command.
func Unknown(err error) bool {
	text := strings.ToLower(answer(err))
	return strings.HasPrefix(text, "err unknown ") || strings.HasPrefix(text, "err unsupported ")
}

// KeyDenied reports whether the user may run the command, but not on that key.
func KeyDenied(err error) bool {
	return HasCode(err, "NOPERM") && !strings.Contains(answer(err), "permissions to run")
}

// Unavailable reports whether the command is of no use on this server for any key.
func Unavailable(err error) bool {
	return Unknown(err) || HasCode(err, "NOPERM") && !KeyDenied(err)
}

func answer(err error) string {
	if err == nil {
		return ""
	}
	e, _ := errors.AsType[Error](err)
	return string(e)
}
