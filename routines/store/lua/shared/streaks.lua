-- Consecutive rejections, failures or empty runs of one routine.
local function extend_streak(kind, routine, reason)
  -- A run that outlives its routine must leave nothing behind.
  if call('HEXISTS', 'routines', routine) == 0 then return 0 end
  local length = tonumber(call('ZINCRBY', 'streaks:' .. kind, 1, routine))
  local field = kind .. '\t' .. routine
  local streak = length > 1 and decode(call('HGET', 'streaks', field)) or {first = now}
  streak.count, streak.last, streak.reason = length, now, reason
  call('HSET', 'streaks', field, cjson.encode(streak))
  if kind == State.REJECTED then count('rejection:' .. string.match(reason, '^[^:]*')) end
  if length == Limit.DEGRADED_AT and kind ~= 'empty' then emit(kind .. '_streak', routine, reason) end
  return length
end

local function clear_streak(kind, routine)
  if call('ZSCORE', 'streaks:' .. kind, routine) then
    call('ZREM', 'streaks:' .. kind, routine)
    call('HDEL', 'streaks', kind .. '\t' .. routine)
  end
end
