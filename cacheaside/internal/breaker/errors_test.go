package breaker

import (
	"errors"
	"io"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/heatsink/heatsink/internal/redistest"
)

func TestWhatOpensABreakerAndWhatGoesToTheCaller(t *testing.T) {
	rdb := redistest.Start(t).Client(t)
	answer := func(text string) error { return rdb.Eval(t.Context(), "return {err = ARGV[1]}", nil, text).Err() }
	for _, c := range []struct {
		err           error
		down, refused bool
	}{
		{err: io.EOF, down: true},
		{err: errors.New("a Limiter's or a Dialer's own"), down: true},
		{err: answer("LOADING Redis is loading"), down: true},
		{err: answer("no upstream host"), down: true},
		{err: answer("OOM command not allowed")},
		{err: answer("READONLY replica")},
		{err: answer("NOPERM no"), refused: true},
		{err: answer("WRONGTYPE no"), refused: true},
		{err: redis.ErrClosed, refused: true},
	} {
		assert.Equal(t, c.down, showsDown(c.err), c.err)
		assert.Equal(t, c.refused, Refused(c.err), c.err)
	}
}
