-- Looks through one slice of the timers for ids with a prefix and a substring, in order of next slot.
-- Returns the number of matches, and those that fall within the page.
local ids = call('ZRANGE', P .. 'timers', input.from, input.from + input.slice - 1)
local find, lower, sub = string.find, string.lower, string.sub
local search, prefix, total, page = input.search, input.prefix, 0, {}
for _, id in ipairs(ids) do
  local is_match = search == '' or find(lower(id), search, 1, true)
  if is_match and prefix then
    is_match = sub(id, 1, #prefix) == prefix
  elseif is_match and input.own then
    is_match = not (find(id, '^flow%-') or find(id, '^system%-') or find(id, '^beat%-'))
  end
  if is_match then
    total = total + 1
    if total > input.offset and total <= input.offset + input.limit then page[#page + 1] = id end
  end
end
return {total = total, ids = page, is_last = #ids < input.slice}
