-- After a silence of every process (Redis was away, or its clock jumped), nothing expires for one lease.
-- Returns whether that calm is over.
--@include damage
local function note_heartbeat()
  detect_loss()
  local meta = call('HMGET', P .. 'meta', 'pulse', 'calm_until')
  local gap, calm_until = now - (tonumber(meta[1]) or 0), tonumber(meta[2]) or 0
  if math.abs(gap) > input.lease / 2 then
    calm_until = now + input.lease
    call('HSET', P .. 'meta', 'calm_until', digits(calm_until))
  end
  if gap < -60000 then
    call('HSET', P .. 'meta', 'clock_back', digits(now))
    emit('clock_back', nil, math.floor(-gap / 1000) .. ' seconds')
  end
  call('HSET', P .. 'meta', 'pulse', digits(now))
  return now >= calm_until
end
