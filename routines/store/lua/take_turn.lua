-- Gives one beat at a time a duty, such as the first boot's steps. Returns whether the turn is the caller's.
local holder = call('GET', input.key)
if holder and holder ~= input.beat then return false end
call('SET', input.key, input.beat, 'PX', input.length)
return true
