-- Adds a pause to a scope, or lifts all of the scope's. Returns whether anything changed.
--@include passes
if not input.lift then
  return add_pause(input.scope, {since = input.since or now, note = input.note, by = input.by})
end
local record = decode(call('HGET', 'pauses', input.scope))
if not record or record.until_ then return false end
record.until_ = now
save_pauses(input.scope, record)
if input.scope == '*' then
  for _, name in ipairs(call('HKEYS', 'backlogs')) do next_pass(name) end
end
return true
