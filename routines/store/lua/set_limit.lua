-- Stores numbers that outrank the code's, or with none drops them. Returns whether that changed anything.
--@include audit
if call('HGET', 'set_limits', input.name) == (input.numbers or false) then return false end
if input.numbers then call('HSET', 'set_limits', input.name, input.numbers) else call('HDEL', 'set_limits', input.name) end
note_change(input.change)
return true
