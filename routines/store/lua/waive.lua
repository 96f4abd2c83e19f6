-- Notes that a routine no longer owes some slots.
--@include audit
local waivers = decode(call('HGET', 'waivers', input.routine)) or {}
waivers[#waivers + 1] = input.waiver
if #waivers > Limit.KEEP_WAIVERS then table.remove(waivers, 1) end
call('HSET', 'waivers', input.routine, cjson.encode(waivers))
note_change(input.change)
