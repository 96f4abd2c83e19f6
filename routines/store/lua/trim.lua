-- Deletes the oldest records of spans of `history`, but only of outcomes that have more than their `limits`.
-- A row is {low, high, how many are to stay, the most to look at}. Returns where each span now begins.
--@include forget
local spared, ids, lows = {}, {}, {}
for _, id in ipairs(input.spared) do spared[id] = true end

for position, row in ipairs(input.rows) do
  local low, high, stay, most = unpack(row)
  local surplus = math.min(call('ZLEXCOUNT', 'history', low, high) - stay, most)
  local members = surplus > 0 and call('ZRANGEBYLEX', 'history', low, high, 'LIMIT', 0, surplus) or {}
  for _, member in ipairs(members) do
    local id = string.match(member, '^.*\t(.*)')
    if not spared[id] then ids[#ids + 1] = id end
  end
  lows[position] = #members > 0 and '(' .. members[#members] or low
end

for state, limit in pairs(input.limits) do
  local excess, doomed = call('ZCARD', 'jobs:' .. state) - limit, {}
  for position, score in ipairs(excess > 0 and bulk('ZMSCORE', 'jobs:' .. state, ids) or {}) do
    if score and #doomed < excess then doomed[#doomed + 1] = ids[position] end
  end
  forget_jobs(state, doomed, input.may_drop)
end
return lows
