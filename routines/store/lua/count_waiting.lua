-- Counts the jobs of each kind of wait list, and of its `most` lists. It halves what is left, so it meets long lists first.
local function place_of(start)
  return call('ZLEXCOUNT', 'waiting', '-', '(' .. start)
end

local counted = {}
for position, kind in ipairs(input.kinds) do
  local first, last = place_of(kind), place_of(string.sub(kind, 1, -2) .. '\n')
  local gaps, lists = {first < last and {first, last} or nil}, {}
  while gaps[#lists + 1] and #lists < input.most do
    local low, high = unpack(gaps[#lists + 1])
    local middle = math.floor((low + high) / 2)
    local list = string.match(call('ZRANGE', 'waiting', middle, middle)[1], '^[^\n]*')
    local start, stop = place_of(list), place_of(list .. '\v')
    lists[#lists + 1] = {list, stop - start}
    if low < start then gaps[#gaps + 1] = {low, start} end
    if stop < high then gaps[#gaps + 1] = {stop, high} end
  end
  counted[position] = {last - first, lists}
end
return counted
