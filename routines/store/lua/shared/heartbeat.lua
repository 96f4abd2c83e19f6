-- After a silence of every process (Redis was away, or its clock jumped), nothing expires for one lease.
-- Returns whether that calm is over.
--@include damage
local function note_heartbeat()
  detect_loss()
  local meta = call('HMGET', 'meta', 'pulse', 'calm_until')
  local gap, calm_until = now - (tonumber(meta[1]) or 0), tonumber(meta[2]) or 0
  if math.abs(gap) > settings.lease / 2 then
    calm_until = now + settings.lease
    call('HSET', 'meta', 'calm_until', digits(calm_until))
  end
  if gap < -60000 then
    call('HSET', 'meta', 'clock_back', digits(now))
    emit('clock_back', nil, math.floor(-gap / 1000) .. ' seconds')
  end
  call('HSET', 'meta', 'pulse', digits(now))
  return now >= calm_until
end
