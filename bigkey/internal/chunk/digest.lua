-- Covers a stream's ids, counters, settings, groups and consumers, without
-- walking its pending entries: one of those cannot change unless a count does,
-- or the time at which its owner was last seen. That time is left out for a
-- consumer that owns nothing, which may go on polling.
local function streamDigest()
  local parts = {}
  local function add(info)
    local owns = false
    for i = 1, #info, 2 do
      if info[i] == 'pel-count' then owns = info[i + 1] > 0 end
    end
    for i = 1, #info, 2 do
      local name, value = info[i], info[i + 1]
      if name == 'groups' or name == 'consumers' then
        parts[#parts + 1] = #value
        for _, member in ipairs(value) do add(member) end
      elseif type(value) == 'number' then
        if owns or name ~= 'seen-time' then parts[#parts + 1] = string.format('%.0f', value) end
      elseif type(value) ~= 'table' then
        value = tostring(value)
        parts[#parts + 1] = #value .. ':' .. value
      end
    end
  end
  add(redis.call('XINFO', 'STREAM', KEYS[1], 'FULL', 'COUNT', 1))
  return redis.sha1hex(table.concat(parts, ' '))
end
