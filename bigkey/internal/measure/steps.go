package measure

import (
	"context"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

// step asks something about the keys that need it.
type step struct {
	commands func(*Key) [][]string // none for a key that does not need it
	units    func(*Key) int64      // the most that the commands visit; nil for none
	read     func(*Key, []wire.Reply)
}

// run sends the commands in batches whose work is bounded beforehand.
func (s step) run(ctx context.Context, c *deployment.Conn, keys []*Key) error {
	for len(keys) > 0 {
		var counts []int
		var units int64
		for len(counts) < len(keys) && units < batchUnits {
			k := keys[len(counts)]
			commands := s.commands(k)
			for _, command := range commands {
				c.Queue(command...)
				units += commandUnits
				if s.units != nil {
					units += s.units(k)
				}
			}
			counts = append(counts, len(commands))
		}
		if units == 0 {
			break
		}
		replies, err := c.Batch(ctx)
		if err != nil {
			return err
		}
		for i, n := range counts {
			if n > 0 {
				s.read(keys[i], replies[:n])
				replies = replies[n:]
			}
		}
		keys = keys[len(counts):]
	}
	return nil
}

func typeStep() step {
	return step{
		commands: func(k *Key) [][]string { return [][]string{{"TYPE", k.Name}} },
		read: func(k *Key, replies []wire.Reply) {
			if k.Err = replies[0].Err(); k.Err != nil {
				return
			}
			switch k.Type = replies[0].Text; {
			case k.Type == "none":
				k.Err = ErrGone
			case k.Type == "string":
				k.Elements, k.Exact = 1, k.Bytes != Unknown
			case !Collection(k.Type):
				k.Exact = false
			}
		},
	}
}

func encodingStep() step {
	return step{
		commands: func(k *Key) [][]string {
			if !Collection(k.Type) || k.Bytes == Unknown {
				return nil
			}
			return [][]string{{"OBJECT", "ENCODING", k.Name}}
		},
		read: func(k *Key, replies []wire.Reply) {
			k.encoding = replies[0].Text
			k.Exact = k.Exact || compact(k.encoding)
		},
	}
}

func resampleStep(c *deployment.Conn) step {
	return step{
		commands: func(k *Key) [][]string {
			if k.Exact || k.Bytes == Unknown {
				return nil
			}
			return [][]string{{"MEMORY", "USAGE", k.Name, "SAMPLES", strconv.Itoa(secondSamples)}}
		},
		units: func(k *Key) int64 { return min(k.Bytes/minUnitBytes, secondSamples) },
		read: func(k *Key, replies []wire.Reply) {
			k.setSize(replies[0], secondSamples)
			// No more elements than were sampled fit in that size.
			k.Exact = Collection(k.Type) && (k.Exact || k.Bytes/elementFloor(c.Legacy, k) <= secondSamples)
		},
	}
}

// lengthStep reads the idle time first, because asking for the length may reset it.
func lengthStep(c *deployment.Conn) step {
	return step{
		commands: func(k *Key) [][]string {
			commands := [][]string{{"OBJECT", "IDLETIME", k.Name}, {"PTTL", k.Name}}
			if command := LengthCommand(k.Type); command != "" && (k.Type != "string" || !k.Exact) {
				commands = append(commands, []string{command, k.Name})
			}
			return commands
		},
		read: func(k *Key, replies []wire.Reply) {
			k.At, k.Idle = c.Now(), IdleTime(replies[0])
			k.TTLMillis = replies[1].Int
			if k.Err = replies[1].Err(); k.Err == nil && replies[1].Int == -2 {
				k.Err = ErrGone
			}
			if k.Err == nil && len(replies) == 3 {
				k.Touched = !c.NoTouch
				k.setLength(replies[2])
			}
		},
	}
}

func (k *Key) setLength(reply wire.Reply) {
	switch err := reply.Err(); {
	case wire.HasCode(err, "WRONGTYPE"):
		k.Err = ErrGone
	case err != nil:
		k.Err = err
	case k.Type == "string":
		k.Bytes = reply.Int
	default:
		k.Elements = reply.Int
		k.Exact = k.Exact || Collection(k.Type) && k.Bytes != Unknown && k.Elements <= k.samples
	}
}

// IdleTime reads the reply to OBJECT IDLETIME. It is negative where the server
// keeps none, as under an LFU policy.
func IdleTime(reply wire.Reply) time.Duration {
	if reply.Kind != ':' {
		return Unknown
	}
	return time.Duration(reply.Int) * time.Second
}
