-- Returns those of the agents that are not active, each with why.
--@include pauses
local inactive = {}
for position, record in ipairs(bulk('HMGET', 'agents', input.ids)) do
  if not record or string.sub(record, 1, 1) ~= '1' then inactive[input.ids[position]] = why_inactive(input.ids[position]) end
end
return inactive
