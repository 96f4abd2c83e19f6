-- A row is {id, '1' or '0' for active, metadata as JSON}; false keeps what is stored. Returns the outcomes.
--@include owners
if is_superseded() then return false end
local stored = bulk('HMGET', 'agents', column(input.rows, 1))
local outcomes, records, index = {}, {}, {}
for position, row in ipairs(input.rows) do
  local old = stored[position] or '1{}'
  local record = (row[2] or string.sub(old, 1, 1)) .. (row[3] or string.sub(old, 2))
  outcomes[position] = not stored[position] and 'created' or record == old and 'unchanged' or 'updated'
  if outcomes[position] ~= 'unchanged' and not input.dry_run then
    records[#records + 1] = row[1]
    records[#records + 1] = record
    index[#index + 1] = '0'
    index[#index + 1] = 'a:' .. row[1]
  end
end
commit('HSET', 'agents', records)
commit('ZADD', 'index', index)
return outcomes
