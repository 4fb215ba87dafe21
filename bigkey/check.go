package bigkey

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/chunk"
	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/measure"
	"github.com/heatsink/heatsink/internal/wire"
)

// spared is an error that settles a key's outcome.
type spared struct {
	result Result
	reason string
}

func (s spared) Error() string { return s.reason }

var (
	errGone      = spared{Left, measure.ErrGone.Error()}
	errSmall     = spared{Left, "it is not big now"}
	errRetyped   = spared{Left, "its type has changed"}
	errGroups    = spared{Left, "it is a stream with consumer groups, which would be destroyed; --consumer-groups allows that"}
	errUsedSince = spared{Skipped, "it was used since the scan"}
	errUsed      = spared{Skipped, "it was used too recently"}
	errSwapped   = spared{Left, "SWAPDB may have put another key in its place; scan the primary again"}
	errNoIdle    = spared{Left, "the server does not tell its idle time, as under an LFU policy"}
)

// outcomeOf is the outcome of a key that err kept from being removed or restored.
func outcomeOf(k Key, err error) Outcome {
	o := Outcome{k, Left, strings.ReplaceAll(err.Error(), "\n", ". ")}
	if s, ok := errors.AsType[spared](err); ok {
		o.Result = s.result
	} else if errors.Is(err, chunk.ErrUnanswered) {
		o.Result = Unfinished
	}
	return o
}

// check holds a key, as it is now, against the options.
type check struct {
	*UnlinkOptions
	conn *deployment.Conn
	key  *Key

	idle   time.Duration // what was seen, while nothing but a use can lower it
	groups []wire.Reply  // a stream's
}

// typeAndUse does the checks that do not touch the key.
func (c *check) typeAndUse() error {
	keyType, err := c.conn.Do("TYPE", c.key.Name)
	switch {
	case err != nil:
		return err
	case keyType.Text == "none":
		return errGone
	case c.key.Type != "" && keyType.Text != c.key.Type:
		return fmt.Errorf("%w from %s to %s", errRetyped, keyname.Text(c.key.Type), keyname.Text(keyType.Text))
	}
	if c.key.Type = keyType.Text; c.MinIdle == 0 {
		return nil
	}
	reply, err := c.conn.Do("OBJECT", "IDLETIME", c.key.Name)
	if err != nil && !wire.HasCode(err, "ERR") {
		return err
	}
	c.idle = measure.IdleTime(reply)
	return unused(c.key, c.idle, c.conn.Now(), c.MinIdle)
}

// unused returns nil if k has gone unused for minIdle, and since it was measured.
// The server keeps the time of the last use in whole seconds, from a clock that may lag by one.
func unused(k *Key, idle time.Duration, now time.Time, minIdle time.Duration) error {
	if idle < 0 {
		return errNoIdle
	}
	if !k.MeasuredAt.IsZero() {
		lastUse, expected := now.Add(-idle).Unix(), k.MeasuredAt.Unix()
		if !k.Touched {
			expected -= orZero(k.IdleSeconds)
		}
		if lastUse > expected+1 {
			return errUsedSince
		}
		// The last use was the scan's own, so the idle time that it saw still counts.
		before := time.Duration(orZero(k.IdleSeconds)) * time.Second
		if k.Touched && lastUse >= expected-1 {
			idle += before
		}
		// A replica that has been promoted since missed the reads that the scan saw.
		if k.IdleSeconds != nil {
			idle = min(idle, before+now.Sub(k.MeasuredAt))
		}
	}
	if idle < minIdle {
		return errUsed
	}
	return nil
}

// sizeAndGroups does the checks that may touch the key, and updates its size.
func (c *check) sizeAndGroups(ctx context.Context) error {
	if !c.conn.NoTouch {
		c.idle = 0
	}
	// Any list is asked its length, so how the server stores lists does not matter.
	meter := measure.Meter{MinSize: c.MinSize, MinElements: c.MinElements, CompressedLists: true}
	now := []measure.Key{{Name: c.key.Name}}
	if err := meter.Measure(ctx, c.conn, now); err != nil {
		return err
	}
	switch m := &now[0]; {
	case errors.Is(m.Err, measure.ErrGone):
		return errGone
	case m.Err != nil:
		return m.Err
	case m.Unsure, !m.Big && m.Bytes == measure.Unknown:
		return spared{Left, "it has too few elements, and its size cannot be measured"}
	case !m.Big:
		return errSmall
	case m.Type != c.key.Type:
		return errRetyped
	default:
		*c.key = c.key.withSize(m)
	}
	if c.key.Type != "stream" {
		return nil
	}
	groups, err := c.conn.Do("XINFO", "GROUPS", c.key.Name)
	if len(groups.Items) > 0 && !c.ConsumerGroups {
		return errGroups
	}
	c.groups = groups.Items
	return err
}
