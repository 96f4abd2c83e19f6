-- Returns those of the agents that were erased. With `renews`, their digests stay for another day.
--@include erased
local found, digests = {}, {}
for _, agent in ipairs(input.agents) do
  if is_erased(agent) then found[#found + 1], digests[#digests + 1] = agent, redis.sha1hex(agent) end
end
if input.renews then note_erased('erased:agents', digests, Limit.KEEP_RETIRED) end
return found
