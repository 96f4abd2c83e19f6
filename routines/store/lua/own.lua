-- Makes a source the owner of ids that no other source owns. Returns the owners of the rest, or false to a
-- superseded sync. An id that was edited meanwhile is among the rest, under the source's own name.
-- `given` is kept with each id: see `Owner` in sources.py.
--@include owners spells
if is_superseded() then return false end
local key, new, given = owned_key(input.of, input.sync[1]), {}, {}
for position, stored in ipairs(bulk('HMGET', key, input.ids)) do
  local fields = input.given and input.given[position] or ''
  if stored ~= fields then
    new[#new + 1] = input.ids[position]
    given[#new] = fields
  end
end
if #new == 0 then return {} end

local owners, taken, adopted, members = owners_of(input.of, new), {}, {}, {}
for position, id in ipairs(new) do
  if is_edited(id) then
    taken[id] = input.sync[1]
  elseif owners[id] and owners[id][1] ~= input.sync[1] then
    taken[id] = owners[id][1]
  else
    adopted[#adopted + 1] = id
    add_pair(members, id, given[position])
  end
end
disown(input.of, adopted)
commit('HSET', key, members)
commit('ZREM', 'retired:' .. input.of, adopted)
if input.of == 'agents' then
  local were_absent, returned, joined = bulk('SMISMEMBER', 'absent', adopted), {}, {}
  for position, was_active in ipairs(bulk('SMISMEMBER', 'retired:active', adopted)) do
    local record = was_active == 1 and call('HGET', 'agents', adopted[position])
    if record then call('HSET', 'agents', adopted[position], '1' .. string.sub(record, 2)) end
    if were_absent[position] == 1 then
      returned[#returned + 1] = adopted[position]
    elseif record and string.sub(record, 1, 1) == '0' then
      joined[#joined + 1] = adopted[position]
    end
  end
  commit('SREM', 'retired:active', adopted)
  begin_spells(joined)
  commit('SREM', 'absent', returned)
  commit('SADD', 'returned', returned)
end
return taken
