-- Marks pages of rolls as used. A row is {name, text or false, bytes}. Returns those that it lacks, or that an erasure
-- has shortened, and was not given.
local lacking, used = {}, {}
for _, page in ipairs(input.pages) do
  if page[2] then commit('HSET', 'rolls', {page[1], page[2]}) end
  table.insert((page[2] or call('HSTRLEN', 'rolls', page[1]) == page[3]) and used or lacking, page[1])
end
commit('ZADD', 'rolls:used', scored(digits(now), used))
return lacking
