package keyname

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Encoded is a name as JSON carries it: as text to read, and as bytes where those differ.
type Encoded struct {
	Text   *string `json:"key"`
	Base64 *string `json:"key_base64,omitempty"`
}

// Encode returns the fields to embed in a key's JSON.
func Encode(name string) Encoded {
	e := Encoded{Text: new(Text(name))}
	if *e.Text != name {
		e.Base64 = new(base64.StdEncoding.EncodeToString([]byte(name)))
	}
	return e
}

// Decode insists that both forms agree, so that the key that a person reviewed is the one that is acted on.
func (e Encoded) Decode() (string, error) {
	if e.Text == nil {
		return "", errors.New(`an entry of "keys" has no "key"`)
	}
	text := *e.Text
	if e.Base64 == nil {
		if strings.Contains(text, `\`) {
			return "", fmt.Errorf(`key %q has lost its "key_base64"`, text)
		}
		return text, nil
	}
	exact, err := base64.StdEncoding.DecodeString(*e.Base64)
	if shown, badText := strconv.Unquote(`"` + text + `"`); err != nil || badText != nil || shown != string(exact) {
		return "", fmt.Errorf(`key %q does not agree with its "key_base64"`, text)
	}
	return string(exact), nil
}
