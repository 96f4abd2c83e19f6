-- Gives one beat at a time the first boot's steps. Returns whether the turn is the caller's.
local holder = call('GET', 'turn')
if holder and holder ~= input.beat then return false end
call('SET', 'turn', input.beat, 'PX', input.length)
return true
