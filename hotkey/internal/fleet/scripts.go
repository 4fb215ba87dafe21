package fleet

import "github.com/redis/go-redis/v9"

// countScript adds requests to a partition, by the clock of its server alone.
//
// A key's level is its requests, each fading by e every half second: half its
// rate, once steady. KEYS[1] scores a key by ln(level) + time/0.5, which needs no
// update as time passes, and ranks the faintest lowest. KEYS[2] scores a key by
// when it was last announced, and the empty name by the latest call.
//
// ARGV is the rate that makes a key hot, then keys and their requests. For each
// hot one, the reply has its position, its rate, and 1 if the caller is to
// announce it, which one caller a second is.
//
// Each call names its key as KEYS[n]: some cluster proxies refuse a variable.
var countScript = redis.NewScript(`
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local latest = redis.call('ZSCORE', KEYS[2], '')
if latest and now < latest - 0.05 then redis.call('DEL', KEYS[1], KEYS[2]) end
redis.call('ZADD', KEYS[2], now, '')
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - 3)

local fade, hotRate, reply = 0.5, tonumber(ARGV[1]), {}
for i = 2, #ARGV, 2 do
  local score = redis.call('ZSCORE', KEYS[1], ARGV[i])
  local level = ARGV[i + 1] + (score and math.exp(score - now / fade) or 0)
  redis.call('ZADD', KEYS[1], math.log(level) + now / fade, ARGV[i])
  local rate = level / fade
  if rate >= 0.6 * hotRate then
    local announced = redis.call('ZSCORE', KEYS[2], ARGV[i])
    if announced or rate >= hotRate then
      local due = not announced or now - announced >= 1
      if due then redis.call('ZADD', KEYS[2], now, ARGV[i]) end
      table.insert(reply, i / 2 - 1)
      table.insert(reply, math.ceil(rate))
      table.insert(reply, due and 1 or 0)
    end
  end
end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -2049)
redis.call('PEXPIRE', KEYS[1], 5000)
redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -2049)
redis.call('PEXPIRE', KEYS[2], 5000)
return reply`)

// announceScript appends ARGV, each "rate:key", to a list. Scores are the
// server's microseconds and never go back, so a reader asks only for what is new.
var announceScript = redis.NewScript(`
local time = redis.call('TIME')
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
local score = math.max(time[1] * 1e6 + time[2], (last or 0) + 1)
for _, member in ipairs(ARGV) do redis.call('ZADD', KEYS[1], score, member) end
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', score - 2e6)
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -4097)
return redis.call('PEXPIRE', KEYS[1], 2000)`)
