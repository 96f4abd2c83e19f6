-- Adds items to a backlog, each as "key<TAB>JSON". One with the key of a waiting item is dropped.
-- Returns how many were added.
--@include passes
local name, items, ready = input.name, {}, {}
call('HSET', P .. 'backlogs', name, input.attempts)
local number = call('HINCRBY', P .. backlog_key(name, 'state'), 'pushed', #input.items) - #input.items
local moment = digits(now)
for position, item in ipairs(input.items) do
  -- Ids sort in the order of pushing, and the time keeps them apart should the counter be lost.
  local id, key = string.format('%x%010x', now, number + position), string.match(item, '^[^\t]+')
  local twin = key and call('HGET', P .. backlog_key(name, 'keys'), key)
  if not twin or (twin < string.format('%x%010x', now, number + 1)
    and call('HEXISTS', P .. backlog_key(name, 'items'), twin) == 0) then
    if key then call('HSET', P .. backlog_key(name, 'keys'), key, id) end
    items[#items + 1] = id
    items[#items + 1] = item
    ready[#ready + 1] = moment
    ready[#ready + 1] = id
  end
end
bulk('HSET', backlog_key(name, 'items'), items)
bulk('ZADD', backlog_key(name, 'ready'), ready)
next_pass(name)
return #items / 2
