package tracking

import (
	"bufio"
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(wire string) (message, error) {
	return readMessage(bufio.NewReader(strings.NewReader(wire)))
}

func TestOversizedMessagesAreRefusedAtTheirHeader(t *testing.T) {
	for _, wire := range []string{"$9000000\r\n", "*9000000\r\n", "%9223372036854775807\r\n", strings.Repeat("*1\r\n", 20)} {
		_, err := parse(wire)
		assert.ErrorIs(t, err, errTooLarge, wire)
	}
}

func TestARefusalDoesNotRepeatThePassword(t *testing.T) {
	m, err := parse("-ERR unknown command `HELLO`, with args beginning with: `3`, `AUTH`, `me`, `s3cret`\r\n")
	require.NoError(t, err)
	assert.EqualError(t, refusal("HELLO", m), `the server refused HELLO: "ERR"`)
}

func FuzzReadMessage(f *testing.F) {
	f.Add(">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n")
	f.Add(">2\r\n$10\r\ninvalidate\r\n_\r\n")
	f.Add("%1\r\n+role\r\n*-1\r\n")
	f.Fuzz(func(t *testing.T, wire string) {
		if m, err := parse(wire); err == nil {
			require.Less(t, len(m.text)+len(m.items), len(wire))
		}
		m, err := readMessage(bufio.NewReader(bytes.NewReader(appendCommand(nil, "PTTL", wire))))
		require.NoError(t, err)
		require.Equal(t, wire, m.items[1].text)
	})
}

func TestABusyServerHasNotRefused(t *testing.T) {
	for text, refused := range map[string]bool{"BUSY running a script": false, "ERR max number of clients reached": false, "NOPERM no": true} {
		assert.Equal(t, refused, errors.Is(refusal("HELLO", message{text: text}), errRefused), text)
	}
}
