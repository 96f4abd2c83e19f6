-- A disabled routine's timer is parked, so its slots are noted when that time ends: all since the last that is on record.
-- A script cannot work out slots, so the record has moments and an anchor, and `definitions/skips.py` finds the slots.
--@include entry
local function note_disabled_slots(routine, entry)
  local key, prefix = 'skips:' .. routine, 'r:' .. routine
  local last_skip, gist = decode(call('LINDEX', key, 0)) or {}, decode(call('HGET', 'forgotten', routine)) or {}
  local known = math.max(generation_of(entry) or now, last_skip.last or 0, gist[1] or 0)
  for _, place in ipairs(call('ZREVRANGEBYLEX', 'history', '(' .. prefix .. '\t' .. digits(now + 1), '[' .. prefix .. '\t', 'LIMIT', 0, 20)) do
    known = math.max(known, tonumber(string.match(place, '\t(%d+)\t') or 0))  -- No manual run matches.
  end
  if known >= now then return end
  call('LPUSH', key, cjson.encode({
    reason = 'disabled', first = known + 1, last = now, slots = 0, anchor = tonumber(field_of(entry, Entry.ANCHOR) or ''),
    grid = field_of(entry, Entry.RECURRENCE), zones = field_of(entry, Entry.ZONES),
  }))
  call('LTRIM', key, 0, Limit.KEEP_SKIPS - 1)
  call('PEXPIRE', key, settings.keep_jobs_for)
end
