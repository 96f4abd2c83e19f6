-- Sets or lifts a pause. Returns whether anything changed.
--@include passes
local pause = decode(call('HGET', 'pauses', input.scope))
local is_paused = pause and not pause.until_
if input.lift then
  if not is_paused then return false end
  pause.until_ = now
else
  if is_paused and (not input.note or input.note == pause.note) then return false end
  pause = {since = is_paused and pause.since or input.since or now, note = input.note, by = input.by}
end
call('HSET', 'pauses', input.scope, cjson.encode(pause))
if input.lift and input.scope == '*' then
  for _, name in ipairs(call('HKEYS', 'backlogs')) do next_pass(name) end
end
return true
