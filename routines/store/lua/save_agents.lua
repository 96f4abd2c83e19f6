-- A row is {id, '1' or '0' for active, metadata as JSON, zone, weight, limits as JSON}. False keeps what is stored,
-- and an empty text drops it. Returns the outcomes.
--@include owners spells waiting zones
if is_superseded() then return false end
local stored = bulk('HMGET', 'agents', column(input.rows, 1))
local stays, has_local = bulk('HMGET', 'agent_zones', column(input.rows, 1)), call('EXISTS', 'local') == 1
local weights, limits = bulk('HMGET', 'agent_weights', column(input.rows, 1)), bulk('HMGET', 'agent_limits', column(input.rows, 1))
local outcomes, records, index, joined, switched = {}, {}, {}, {}, {}
local meta = call('HMGET', 'meta', 'lost', 'epoch')
local is_restoring = meta[1] and now - (tonumber(meta[2]) or now) < Limit.RESTORING_FOR

local function differs(given, old)
  return given and given ~= (old or '')
end

local function set_field(key, id, text)
  if text == '' then commit('HDEL', key, {id}) else commit('HSET', key, {id, text}) end
end

local function serve_under(id, text)
  for name in pairs(decode(text) or {}) do serve_by('limit\t' .. (name == Name.AGENT_LIMIT and '' or name) .. '\t' .. id, now) end
end

for position, row in ipairs(input.rows) do
  local old = stored[position] or '1{}'
  local record = (row[2] or string.sub(old, 1, 1)) .. (row[3] or string.sub(old, 2))
  local is_new, has_moved = not stored[position], row[4] and row[4] ~= zone_in(stays[position])
  local has_new_weight, has_new_limits = differs(row[5], weights[position]), differs(row[6], limits[position])
  local is_same = record == old and not (has_moved or has_new_weight or has_new_limits)
  outcomes[position] = is_new and 'created' or is_same and 'unchanged' or 'updated'
  if outcomes[position] ~= 'unchanged' and is_edited(row[1]) then outcomes[position] = 'unchanged' end
  if row[2] and not (is_new or input.dry_run or input.sync) then
    switched[#switched + 1] = row[1]
    -- One that a sync has retired was owed its slots until now.
    if string.sub(old, 1, 1) == '0' and call('SISMEMBER', 'absent', row[1]) == 1 then end_spell(row[1]) end
  end
  if outcomes[position] ~= 'unchanged' and not input.dry_run then
    -- A new agent has had no earlier slot, which matters if it is given its zone a little later.
    local since = is_new and is_restoring and 0 or now
    if has_moved or is_new and (has_local or stays[position]) then move_agent(row[1], stays[position], row[4] or '', is_new, since) end
    if since > 0 and (is_new or row[2] == '1' and string.sub(old, 1, 1) == '0') then joined[#joined + 1] = row[1] end
    if not is_new and row[2] == '0' and string.sub(old, 1, 1) == '1' then end_spell(row[1]) end
    if has_new_weight then set_field('agent_weights', row[1], row[5]) end
    if has_new_limits then
      set_field('agent_limits', row[1], row[6])
      serve_under(row[1], limits[position])
      serve_under(row[1], row[6])
    end
    add_pair(records, row[1], record)
    add_pair(index, '0', 'a:' .. row[1])
  end
end
follow_zones()
commit('SREM', 'absent', switched)
begin_spells(joined)
commit('HSET', 'agents', records)
commit('ZADD', 'index', index)
return outcomes
