-- Gives a cancelled fan-out's waiting children their records, which end as it did. Returns their ids.
--@include children
local ids = {}
for _, member in ipairs(input.members) do
  if call('ZREM', waiting_key(input.share), member) == 1 then
    local parent_id, agent = string.match(member, '^([^\t]*)\t(.*)')
    ids[#ids + 1] = child_id(parent_id, agent)
    record_child(input.share, parent_id, agent, ids[#ids])
  end
end
return ids
