package wire

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(text string) (r Reply, err error) {
	err = NewReader(strings.NewReader(text), 8<<20, 8).Read(&r)
	return r, err
}

func TestRESP3(t *testing.T) {
	r, err := parse(">4\r\n%1\r\n+role\r\n=3\r\nabc\r\n_\r\n~1\r\n,1.5\r\n!4\r\nBUSY\r\n")
	require.NoError(t, err)
	assert.EqualValues(t, '>', r.Kind)
	assert.Equal(t, "abc", r.At(0).Field("role").Text)
	assert.True(t, r.At(1).Null())
	assert.Equal(t, []string{"1.5"}, r.At(2).Texts())
	assert.True(t, HasCode(r.At(3).Err(), "BUSY"))
}

func TestOversizedRepliesAreRefused(t *testing.T) {
	for _, text := range []string{
		"$9000000\r\n", "*9000000\r\n", "%9223372036854775807\r\n", strings.Repeat("*1\r\n", 20), strings.Repeat("*1\r\n", 9) + "_\r\n",
		"*200000\r\n" + strings.Repeat("_\r\n", 200_000),
	} {
		_, err := parse(text)
		assert.ErrorIs(t, err, errTooLarge, "%.30q", text)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n")
	f.Add(">2\r\n$10\r\ninvalidate\r\n_\r\n")
	f.Add("%1\r\n+role\r\n*-1\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := parse(text); err == nil {
			require.Less(t, len(r.Text)+len(r.Items), len(text))
		}
		r, err := parse(string(AppendCommand(nil, "PTTL", text)))
		require.NoError(t, err)
		require.Equal(t, []string{"PTTL", text}, r.Texts())
	})
}
