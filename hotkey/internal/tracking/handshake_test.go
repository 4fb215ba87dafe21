package tracking

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefusalDoesNotRepeatThePassword(t *testing.T) {
	m := "ERR unknown command `HELLO`, with args beginning with: `3`, `AUTH`, `me`, `s3cret`"
	assert.EqualError(t, refusal("HELLO", m), `the server refused HELLO: "ERR"`)
}

func TestABusyServerHasNotRefused(t *testing.T) {
	for text, refused := range map[string]bool{"BUSY running a script": false, "ERR max number of clients reached": false, "NOPERM no": true} {
		assert.Equal(t, refused, errors.Is(refusal("HELLO", text), errRefused), text)
	}
}
