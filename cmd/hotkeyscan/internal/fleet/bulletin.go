package fleet

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/fleetdata"
	"github.com/heatsink/heatsink/internal/wire"
)

// Published is what the copies hold.
type Published struct {
	// Bulletin is the newest that can be read, without what has lapsed.
	fleetdata.Bulletin
	// Unusable is why a copy cannot be read that may be newer.
	Unusable error

	heads [][fleetdata.Partitions]string // by node
}

// Read returns what is published.
func (f *Fleet) Read() (Published, error) {
	type stored struct {
		fleetdata.Bulletin
		err error
	}
	p := Published{heads: make([][fleetdata.Partitions]string, len(f.nodes))}
	found := make([][]stored, len(f.nodes))
	err := f.each(func(i int, n *node) error {
		for _, partition := range n.partitions {
			key := fleetdata.BulletinKey(f.Name, partition)
			n.conn.Queue("GETRANGE", key, "0", strconv.Itoa(fleetdata.MaxBytes))
			n.conn.Queue("PTTL", key)
		}
		askedAt := clock.Now()
		replies, err := n.conn.Batch(context.Background())
		if err != nil {
			return err
		}
		for at, partition := range n.partitions {
			value, ttl := replies[2*at], replies[2*at+1]
			if err := wire.FirstErr(replies[2*at:][:2]); wire.HasCode(err, "WRONGTYPE") {
				found[i] = append(found[i], stored{err: fleetdata.ErrMalformed})
			} else if err != nil {
				return err
			} else if value.Text != "" {
				p.heads[i][partition] = value.Text[:min(len(value.Text), fleetdata.HeadBytes)]
				b, err := fleetdata.Decode(value.Text, ttl.Int, askedAt)
				b.Serial = fleetdata.SerialOf(value.Text)
				found[i] = append(found[i], stored{b, err})
			}
		}
		return nil
	})
	all := slices.Concat(found...)
	for _, s := range all {
		if s.err == nil && s.Serial > p.Serial {
			p.Bulletin = s.At(clock.Now())
		}
	}
	for _, s := range all {
		if s.err != nil && (p.Serial == 0 || s.Serial > p.Serial) {
			p.Unusable = s.err
		}
	}
	return p, err
}

// writeScript stores ARGV[1] for ARGV[2] ms. ARGV[3] is the first line that was read
// there. If that has changed, it stores only under ARGV[4], and over a lower serial.
const writeScript = `
local head = redis.pcall('GETRANGE', KEYS[1], 0, 21)
local function serial(value) return tonumber(string.sub(value, 6, 21)) or 0 end
if type(head) == 'string' and head ~= ARGV[3] and (ARGV[4] ~= 'true' or serial(head) > serial(ARGV[1])) then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1`

// Change edits what is published. It may be called more than once.
type Change func(b *fleetdata.Bulletin, now time.Duration)

// Draft returns what Publish would write, or why processes would refuse that.
func (p Published) Draft(change Change, now time.Duration) (b fleetdata.Bulletin, value string, err error) {
	b = p.At(now)
	change(&b, now)
	// Processes get over a step back too, so a serial that is absurd need not be followed.
	serial := time.Now().UnixMicro()
	if b.Serial++; b.Serial < serial || b.Serial > serial+fleetdata.MaxLife.Microseconds() {
		b.Serial = serial
	}
	// It outlives the one before, so that a copy which was missed cannot bring that back.
	if len(b.Rules) > 0 {
		b.Until = max(b.Until, b.RulesUntil)
	}
	for _, pin := range b.Pins {
		b.Until = max(b.Until, pin.Until)
	}
	if len(b.Rules)+len(b.Pins) == 0 {
		b.Until = max(b.Until, now+time.Minute) // long enough to be seen
	}
	value, err = b.Encode(now)
	return b, value, err
}

// Publish changes what is published, and returns its Serial. The first copy
// decides between two who publish at once, so that neither's change is lost.
func (f *Fleet) Publish(ctx context.Context, change Change) (serial int64, err error) {
	for range 50 {
		was, err := f.Read()
		if err != nil {
			return 0, err
		}
		now := clock.Now()
		b, value, err := was.Draft(change, now)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return 0, err
		}
		write := func(i, partition int, decided bool) (bool, error) {
			conn, key := f.nodes[i].conn, fleetdata.BulletinKey(f.Name, partition)
			reply, err := conn.Do("EVAL", writeScript, "1", key, value, strconv.FormatInt((b.Until-now).Milliseconds(), 10),
				was.heads[i][partition], strconv.FormatBool(decided))
			return reply.Int == 1, err
		}
		first := slices.IndexFunc(f.nodes, func(n *node) bool { return n.err == nil })
		won, err := write(first, f.nodes[first].partitions[0], false)
		if won {
			return b.Serial, f.each(func(i int, n *node) error {
				for _, partition := range n.partitions {
					if _, err := write(i, partition, true); err != nil {
						return err
					}
				}
				return nil
			})
		}
		f.nodes[first].fail(err)
		_ = clock.Sleep(ctx, rand.N(20*time.Millisecond)) // the next round looks at ctx
	}
	return 0, errors.New("others keep publishing at the same time")
}
