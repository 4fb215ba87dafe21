package wire

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// answering returns a connection whose server says that and hangs up.
func answering(t *testing.T, answer string) *Conn {
	client, server := net.Pipe()
	go func() {
		_, _ = server.Read(make([]byte, 1024))
		_, _ = io.WriteString(server, answer)
		_ = server.Close()
	}()
	c := New(client, time.Minute)
	t.Cleanup(c.Close)
	c.Queue("PING")
	return c
}

func TestReplies(t *testing.T) {
	long := strings.Repeat("\r\n", bufferSize)
	replies, err := answering(t, "*6\r\n+OK\r\n:-7\r\n$-1\r\n*0\r\n$131072\r\n"+long+"\r\n-ERR unknown command '\x1b', with args beginning with: 'secret'\r\n").Exchange()
	require.NoError(t, err)
	r := replies[0]
	assert.Equal(t, []Reply{{Kind: '+', Text: "OK"}, {Kind: ':', Int: -7}, {}, {Kind: '*', Items: []Reply{}}, {Kind: '$', Text: long}}, r.Items[:5])
	assert.EqualError(t, r.At(5).Err(), `ERR unknown command '\x1b'`)
	assert.True(t, Unavailable(r.At(5).Err()))
}

func TestAnythingElseEndsTheConnection(t *testing.T) {
	for _, answer := range []string{
		"", "\n", "HTTP/1.1 400 Bad Request\r\n", "$5\r\nab", "$-2\r\n", "$99999999999\r\n", "*99999999999\r\n", strings.Repeat("*1\r\n", 100) + ":1\r\n",
	} {
		c := answering(t, answer)
		_, err := c.Exchange()
		assert.ErrorContains(t, err, "connection lost", answer)
		assert.True(t, c.Broken() && !Answered(err))
	}
}
