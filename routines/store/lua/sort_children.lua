-- Sorts a page of a fan-out's children, as "agent<TAB>id", by the indexes alone. `store/outcomes.py` declares the reply.
local places = call('ZRANGEBYLEX', 'history', input.low, input.high, 'LIMIT', 0, input.limit)
local start, ids = #('p:' .. input.parent .. '\t') + 1, {}
for position, place in ipairs(places) do
  ids[position] = string.sub(place, string.find(place, '\t', start, true) + 1)
end
local succeeded, rest, rest_ids = {}, {}, {}
for position, score in ipairs(bulk('ZMSCORE', 'jobs:succeeded', ids)) do
  if not score then
    rest[#rest + 1], rest_ids[#rest_ids + 1] = string.sub(places[position], start), ids[position]
  elseif input.names_all then
    succeeded[#succeeded + 1] = string.sub(places[position], start)
  end
end
local failed, others = {}, {}
for position, score in ipairs(bulk('ZMSCORE', 'jobs:failed', rest_ids)) do
  if score then failed[#failed + 1] = rest[position] else others[#others + 1] = rest_ids[position] end
end
return {count = #places, last = places[#places], succeeded = succeeded, failed = failed, others = others}
