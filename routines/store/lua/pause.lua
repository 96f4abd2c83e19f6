-- Adds a pause to a scope, or lifts all of the scope's. Returns whether anything changed.
--@include pauses waiting
if not input.lift then
  return add_pause(input.scope, {since = input.since or now, note = input.note, by = input.by})
end
local record = decode(call('HGET', 'pauses', input.scope))
if not record or record.until_ then return false end
record.until_ = now
save_pauses(input.scope, record)
serve_by('pause\t' .. input.scope, now)
return true
