-- Deletes an agent that owns no routine. Returns 'deleted', 'missing' or 'owner'.
--@include zones
local id = input.id
if call('ZLEXCOUNT', 'index', '[o:' .. id .. '\t', '(o:' .. id .. '\n') > 0 then return 'owner' end
call('ZREM', 'index', 'a:' .. id)
set_stays(id, call('HGET', 'agent_zones', id), false)
follow_zones()
for _, routine in ipairs(call('SMEMBERS', 'code')) do
  call('HDEL', 'memory:' .. routine, id)
  if call('HDEL', 'agent_streaks:' .. routine, id) == 1 then call('ZREM', 'failing_agents:' .. routine, id) end
end
for _, routine in ipairs(call('SMEMBERS', 'have_guests')) do call('HDEL', 'memory:' .. routine, id) end
call('HDEL', 'agent_weights', id)
call('HDEL', 'agent_limits', id)
call('ZREM', 'joined', id)
call('HDEL', 'spells', id)
call('SREM', 'absent', id)
call('SREM', 'returned', id)
drop_field('pauses', 'a:' .. id)
local existed = call('HDEL', 'agents', id) == 1
if input.is_erased then
  call('ZREM', 'deleted_agents', id)
  call('ZREM', 'predecessors', id)
elseif existed then
  call('ZADD', 'deleted_agents', digits(now), id)
end
return existed and 'deleted' or 'missing'
