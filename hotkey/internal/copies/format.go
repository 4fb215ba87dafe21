package copies

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/heatsink/heatsink/hotkey/internal/reply"
	"github.com/heatsink/heatsink/internal/clock"
)

// A copy is a string:
//
//	"HSR1"    4 bytes
//	lease    16 bytes: its holder's token, or dashes
//	slack     8 bytes, big-endian: the milliseconds by which the key outlives the copy; -1 for ever
//	reply    CBOR, or nothing for a missing key
//
// Until it is first filled, it ends after the lease.
const (
	magic      = "HSR1"
	noLease    = "----------------"
	leaseEnd   = len(magic) + len(noLease)
	headerSize = leaseEnd + 8
)

var errForeign = errors.New("the name of a copy holds something else")

// The copy's own TTL times a lease, so no clock is compared with another.
var (
	// leaseScript takes a seed and the lifetime. It leases a copy that is missing
	// or past half its life, and returns a token and the copy's TTL, or else nil.
	// The token is new for each run: a call that go-redis has given up on and
	// repeated may arrive late, and must not revive the lease.
	leaseScript = redis.NewScript(`
local ttl = redis.call('PTTL', KEYS[1])
local token = string.sub(redis.sha1hex(ARGV[1] .. table.concat(redis.call('TIME'), ' ')), 1, 16)
if ttl == -2 then
  redis.call('SET', KEYS[1], '` + magic + `' .. token, 'PX', ARGV[2])
  return {token, ARGV[2]}
end
if ttl > 0 and ttl <= ARGV[2] / 2 and redis.call('GETRANGE', KEYS[1], 0, 19) == '` + magic + noLease + `' then
  redis.call('SETRANGE', KEYS[1], 4, token)
  return {token, string.format('%d', ttl)}
end
return false`)

	// fillScript takes the token, the TTL that came with the lease, the life
	// counted from then, and the new content. 2 ms make up for rounding.
	fillScript = redis.NewScript(`
if redis.call('GETRANGE', KEYS[1], 0, 19) ~= '` + magic + `' .. ARGV[1] then return 0 end
local ttl = redis.call('PTTL', KEYS[1])
local left = ARGV[3] - (ARGV[2] - ttl) - 2
if ttl < 0 or ttl > tonumber(ARGV[2]) or left < 1 then return redis.call('DEL', KEYS[1]) end
redis.call('SET', KEYS[1], ARGV[4], 'PX', string.format('%d', left))
return 1`)
)

// timedGetScript is short enough to go by EVAL, which needs no second attempt.
const timedGetScript = `return {redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1])}`

func encode(r *reply.Reply, slack time.Duration) ([]byte, error) {
	body, err := r.Encode()
	millis := slack.Milliseconds()
	if slack == clock.Forever {
		millis = -1
	}
	return append(binary.BigEndian.AppendUint64([]byte(magic+noLease), uint64(millis)), body...), err
}

// decode returns redis.Nil for a copy that has not been filled.
func decode(content string, template *reply.Template) (r reply.Reply, slack time.Duration, err error) {
	switch {
	case !strings.HasPrefix(content, magic) || len(content) != leaseEnd && len(content) < headerSize:
		return r, 0, errForeign
	case len(content) == leaseEnd:
		return r, 0, redis.Nil
	}
	slack = clock.Forever
	if millis := int64(binary.BigEndian.Uint64([]byte(content[leaseEnd:headerSize]))); millis >= 0 {
		slack = time.Duration(millis) * time.Millisecond
	}
	if r, err = template.Decode([]byte(content[headerSize:])); err != nil {
		err = errors.Join(errForeign, err)
	}
	return r, slack, err
}
