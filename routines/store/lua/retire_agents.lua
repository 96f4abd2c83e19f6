-- Makes inactive those of the agents that the source owns, and lets go of them. Returns them, or false to a
-- superseded sync.
--@include owners spells
if is_superseded() then return false end
local key, retired = owned_key('agents', input.sync[1]), {}
for _, id in ipairs(input.ids) do
  local record = not is_edited(id) and call('HDEL', key, id) == 1 and call('HGET', 'agents', id)
  if record then
    if string.sub(record, 1, 1) == '1' then
      call('SADD', 'retired:active', id)
      if is_sync() then call('SADD', 'absent', id) else end_spell(id) end  -- To drop a row is no mistake.
    end
    call('HSET', 'agents', id, '0' .. string.sub(record, 2))
    call('ZADD', 'retired:agents', now, id)
    retired[#retired + 1] = id
  end
end
return retired
