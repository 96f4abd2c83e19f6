-- Consecutive rejections, failures or empty runs of one routine, and failures of its or a task's 'enqueued' jobs.
local function extend_streak(kind, routine, reason)
  -- A run that outlives its routine must leave nothing behind.
  local is_task = kind == 'enqueued' and string.sub(routine, 1, #Name.TASK) == Name.TASK
  if not is_task and call('HEXISTS', 'routines', routine) == 0 then return 0 end
  local length = tonumber(call('ZINCRBY', 'streaks:' .. kind, 1, routine))
  local field = kind .. '\t' .. routine
  local streak = length > 1 and decode(call('HGET', 'streaks', field)) or {first = now}
  streak.count, streak.last, streak.reason = length, now, reason
  call('HSET', 'streaks', field, cjson.encode(streak))
  if kind == State.REJECTED then count('rejection:' .. string.match(reason, '^[^:]*')) end
  local event = is_task and 'failed' or (kind == 'failed' or kind == 'rejected') and kind
  if length == Limit.DEGRADED_AT and event then emit(event .. '_streak', routine, reason) end
  return length
end

local function clear_streak(kind, routine)
  if call('ZSCORE', 'streaks:' .. kind, routine) then
    call('ZREM', 'streaks:' .. kind, routine)
    call('HDEL', 'streaks', kind .. '\t' .. routine)
  end
end
