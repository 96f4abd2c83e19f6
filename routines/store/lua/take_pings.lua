-- Hands over the oldest pings. One beat takes them all while it lives, so that a run's end never overtakes its start.
local newest_first = call('LRANGE', 'pings', -input.most, -1)
if #newest_first == 0 then return {} end
local taker = call('HGET', 'meta', 'pinger')
if taker ~= input.beat then
  if taker and call('HEXISTS', 'beats', taker) == 1 then return {} end
  call('HSET', 'meta', 'pinger', input.beat)
end
call('LTRIM', 'pings', 0, -#newest_first - 1)
local pings = {}
for position = #newest_first, 1, -1 do pings[#pings + 1] = decode(newest_first[position]) end
return pings
