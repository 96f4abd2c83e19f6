-- Deletes, from one page of a hash, the records whose `field` is a time more than a day ago.
-- Returns the cursor of the next page.
local page = call('HSCAN', input.hash, input.cursor, 'COUNT', 500)
for position = 1, #page[2], 2 do
  local moment = (decode(page[2][position + 1]) or {})[input.field]
  if moment and moment < now - Limit.KEEP_RETIRED then drop_field(input.hash, page[2][position]) end
end
return page[1]
