-- A row is {id, '1' or '0' for active, metadata as JSON, zone}; false keeps what is stored. Returns the outcomes.
--@include owners zones
if is_superseded() then return false end
local stored = bulk('HMGET', 'agents', column(input.rows, 1))
local stays, has_local = bulk('HMGET', 'agent_zones', column(input.rows, 1)), call('EXISTS', 'local') == 1
local outcomes, records, index = {}, {}, {}
for position, row in ipairs(input.rows) do
  local old = stored[position] or '1{}'
  local record = (row[2] or string.sub(old, 1, 1)) .. (row[3] or string.sub(old, 2))
  local is_new, has_moved = not stored[position], row[4] and row[4] ~= zone_in(stays[position])
  outcomes[position] = is_new and 'created' or record == old and not has_moved and 'unchanged' or 'updated'
  if outcomes[position] ~= 'unchanged' and is_edited(row[1]) then outcomes[position] = 'unchanged' end
  if outcomes[position] ~= 'unchanged' and not input.dry_run then
    -- A new agent has had no earlier slot, which matters if it is given its zone a little later.
    if has_moved or is_new and (has_local or stays[position]) then move_agent(row[1], stays[position], row[4] or '', is_new) end
    add_pair(records, row[1], record)
    add_pair(index, '0', 'a:' .. row[1])
  end
end
follow_zones()
commit('HSET', 'agents', records)
commit('ZADD', 'index', index)
return outcomes
