-- Whether more jobs may be enqueued. `store/enqueued.py` declares `Needs` and `Refusal`.
--@include checkpoints erased
local function why_no_room(needs)
  if needs.jobs > 0 then
    local agents, fields = {}, {'*'}
    for agent in pairs(needs.agents) do agents[#agents + 1], fields[#fields + 1] = agent, 'a:' .. agent end
    local counts = bulk('HMGET', 'enqueued', fields)
    for position, agent in ipairs(agents) do
      if is_erased(agent) then return {limit = 'erased', agent = agent} end
      local waiting = tonumber(counts[position + 1]) or 0
      if waiting + needs.agents[agent] > settings.agent_enqueue_limit then
        return {limit = 'agent', agent = agent, waiting = waiting}
      end
    end
    local waiting = tonumber(counts[1]) or 0
    if waiting + needs.jobs > settings.enqueue_limit then return {limit = 'all', waiting = waiting} end
    if input.is_full then return {limit = 'memory'} end
  end
  if not has_room_for('', needs.large_items) then return {limit = 'items'} end
end
