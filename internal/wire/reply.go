package wire

import (
	"errors"
	"strings"

	"github.com/heatsink/heatsink/internal/keyname"
)

// Reply is one RESP2 value. The zero Reply is a null.
type Reply struct {
	Kind  byte // the protocol's marker: + - : $ or *, and 0 for a null
	Int   int64
	Text  string
	Items []Reply
}

// Null reports whether the server answered with nothing.
func (r Reply) Null() bool { return r.Kind == 0 }

// Err returns the Error that r is, or nil.
func (r Reply) Err() error {
	if r.Kind != '-' {
		return nil
	}
	// The server repeats the arguments of an unknown command, which may be secret.
	text, _, _ := strings.Cut(r.Text, ", with args beginning with")
	return Error(keyname.Text(text))
}

// At returns an array's i-th item, or a null.
func (r Reply) At(i int) Reply {
	if i >= len(r.Items) {
		return Reply{}
	}
	return r.Items[i]
}

// Field returns the value that follows name in an array of names and values, or a null.
func (r Reply) Field(name string) Reply {
	for i := 0; i < len(r.Items); i += 2 {
		if r.Items[i].Text == name {
			return r.At(i + 1)
		}
	}
	return Reply{}
}

// Texts returns the items of an array of strings.
func (r Reply) Texts() []string {
	texts := make([]string, len(r.Items))
	for i := range r.Items {
		texts[i] = r.Items[i].Text
	}
	return texts
}

// FirstErr returns the first error among replies, or nil.
func FirstErr(replies []Reply) error {
	for i := range replies {
		if err := replies[i].Err(); err != nil {
			return err
		}
	}
	return nil
}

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
