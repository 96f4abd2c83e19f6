-- Consecutive rejections, failures or empty runs of one routine.
local ESCALATE_AT = 3

local function extend_streak(kind, routine, reason)
  -- A run that outlives its routine must leave nothing behind.
  if call('HEXISTS', P .. 'routines', routine) == 0 then return 0 end
  local length = tonumber(call('ZINCRBY', P .. 'streaks:' .. kind, 1, routine))
  local field = kind .. '\t' .. routine
  local streak = length > 1 and decode(call('HGET', P .. 'streaks', field)) or {first = now}
  streak.count, streak.last, streak.reason = length, now, reason
  call('HSET', P .. 'streaks', field, cjson.encode(streak))
  if kind == 'rejected' then count('rejection:' .. string.match(reason, '^[^:]*')) end
  if length == ESCALATE_AT and kind ~= 'empty' then emit(kind .. '_streak', routine, reason) end
  return length
end

local function clear_streak(kind, routine)
  if call('ZREM', P .. 'streaks:' .. kind, routine) == 1 then
    call('HDEL', P .. 'streaks', kind .. '\t' .. routine)
  end
end
