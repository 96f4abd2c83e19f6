-- Deletes an agent that owns no routine. Returns 'deleted', 'missing' or 'owner'.
local id = input.id
if call('ZLEXCOUNT', P .. 'index', '[o:' .. id .. '\t', '(o:' .. id .. '\n') > 0 then return 'owner' end
call('ZREM', P .. 'index', 'a:' .. id)
drop_field('pauses', 'a:' .. id)
return call('HDEL', P .. 'agents', id) == 1 and 'deleted' or 'missing'
