package chunk

import (
	"context"
	_ "embed" // for DigestFunction
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/deployment"
)

// DigestFunction is Lua that defines streamDigest(), for a script that must
// know that the stream at KEYS[1] is as [StreamDigest] saw it.
//
//go:embed digest.lua
var DigestFunction string

// StreamDigest sums up what can change in a stream without breaking a WATCH.
// Call it before Read.
func StreamDigest(ctx context.Context, c *deployment.Conn, key string) (string, error) {
	digest, err := c.Paced(ctx, "EVAL", DigestFunction+"return streamDigest()", "1", key)
	if err != nil {
		return "", err
	}
	// The digest has times in milliseconds, so a later change must fall in a later one.
	return digest.Text, clock.Sleep(ctx, time.Millisecond)
}
