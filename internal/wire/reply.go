package wire

import (
	"strings"

	"github.com/heatsink/heatsink/internal/keyname"
)

// Reply is one value. The zero Reply is a null, and a map's names and values
// alternate in Items.
type Reply struct {
	Kind  byte // the protocol's marker, such as '$'; '-' for any error, and 0 for a null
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
