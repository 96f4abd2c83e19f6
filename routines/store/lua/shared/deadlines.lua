-- `deadline_slots` has the first and the last of a routine's slots that have yet to be judged, and `deadlines` says
-- when the first is due. `overdue` has the first and the last of those that were found wanting, and
-- `excused` of those that would be if an agent came back.
local function span_in(hash, routine)
  local span = decode(call('HGET', hash, routine)) or {}
  return tonumber(span[1]), tonumber(span[2])
end

local function set_span(hash, routine, first, last)
  call('HSET', hash, routine, '[' .. string.format('%d,%d', first, last) .. ']')
end

local function widen_span(hash, routine, first, last)
  local known_first, known_last = span_in(hash, routine)
  set_span(hash, routine, math.min(first, known_first or first), math.max(last, known_last or last))
end

local function watch_slots(routine, first, last, deadline)
  widen_span('deadline_slots', routine, first, last)
  call('ZADD', 'deadlines', 'NX', digits(first + deadline), routine)
end

local function stop_watching(routine)
  call('HDEL', 'deadline_slots', routine)
  call('ZREM', 'deadlines', routine)
end

-- Most slots succeed before the next one comes, and then no beat has to look.
local has_deadlines
local function meet_deadline(job)
  if has_deadlines == nil then has_deadlines = call('EXISTS', 'deadlines') == 1 end
  if not has_deadlines or job.trigger or job.zones or job.switched_off then return end
  local first, last = span_in('deadline_slots', job.routine)
  if first == job.slot and last == first then stop_watching(job.routine) end
end
