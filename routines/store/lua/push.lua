-- Adds items to a backlog, each as {key, JSON}. One with the key of a waiting item is dropped.
-- Returns how many were added.
--@include passes
local name, items, ready = input.name, {}, {}
call('HSET', 'backlogs', name, input.attempts)
local number = call('HINCRBY', backlog_key(name, 'state'), 'pushed', #input.items) - #input.items
local moment = digits(now)
for position, item in ipairs(input.items) do
  -- Ids sort in the order of pushing, and the time keeps them apart should the counter be lost.
  local id, key = string.format('%x%010x', now, number + position), item[1] ~= '' and item[1]
  local twin = key and call('HGET', backlog_key(name, 'keys'), key)
  if not twin or (twin < string.format('%x%010x', now, number + 1)
    and call('HEXISTS', backlog_key(name, 'items'), twin) == 0) then
    if key then call('HSET', backlog_key(name, 'keys'), key, id) end
    add_pair(items, id, item[1] .. '\t' .. item[2])
    add_pair(ready, moment, id)
  end
end
commit('HSET', backlog_key(name, 'items'), items)
bulk('ZADD', backlog_key(name, 'ready'), ready)
next_pass(name)
return #items / 2
