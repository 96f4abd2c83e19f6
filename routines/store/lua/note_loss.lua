-- Notes a moment at which the lost store was still in use.
--@include damage
detect_loss()
if call('HSETNX', 'meta', 'lost', 'unknown') == 1 then note_loss() end  -- Only the archive knows of it.
local known = tonumber(call('HGET', 'meta', 'lost_used_until')) or 0
call('HSET', 'meta', 'lost_used_until', digits(math.max(known, input.used_until)))
