-- Replaces a hash's field, provided that it is still as it was read. Returns whether it was.
if call('HGET', input.key, input.field) ~= input.old then return false end
call('HSET', input.key, input.field, input.new)
return true
