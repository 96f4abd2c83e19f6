-- A beat's sign of life. Drops the beats and workers that have gone silent, and samples the counters.
--@include heartbeat
local is_settled = note_heartbeat()
call('HSETNX', 'meta', 'epoch', digits(now))
call('HSETNX', 'meta', 'format', Limit.STORE_FORMAT)
input.info.seen, input.info.skew = now, input.clock - now
if call('HSET', 'beats', input.id, cjson.encode(input.info)) == 1 or input.declares then
  call('HINCRBY', 'meta', 'roster', 1)
end
if input.declares then call('HSET', 'beat_code', input.id, cjson.encode(input.declares)) end

local ROLLS = {beats = {'beats', 'beat_code'}, workers = {'workers', 'worker_tasks', 'worker_queues'}}
for roll, hashes in pairs(is_settled and ROLLS or {}) do
  local members, silent = call('HGETALL', roll), {}
  for position = 1, #members, 2 do
    local seen = (decode(members[position + 1]) or {}).seen or 0
    if math.abs(now - seen) > settings.lease * 1.5 then silent[#silent + 1] = members[position] end
  end
  for _, hash in ipairs(hashes) do bulk('HDEL', hash, silent) end
  if roll == 'beats' and silent[1] then call('HINCRBY', 'meta', 'roster', 1) end
end

local minute = now - now % 60000
if call('ZCOUNT', 'samples', minute, minute) == 0 then
  call('ZADD', 'samples', minute, cjson.encode({at = minute, counters = call('HGETALL', 'counters')}))
  call('ZREMRANGEBYSCORE', 'samples', '-inf', minute - 25 * 3600000)
  call('ZREMRANGEBYSCORE', 'samples', minute + 1, '+inf')
end

local meta = call('HMGET', 'meta', 'epoch', 'roster', 'clock_back', 'lost')
return {
  now = now,
  is_settled = is_settled,
  epoch = meta[1],
  roster = meta[2] or '0',
  clock_back = meta[3],
  was_lost = meta[4] ~= false,
  has_code = call('HEXISTS', 'beat_code', input.id) == 1,
}
