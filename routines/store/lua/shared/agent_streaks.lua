-- Consecutive failures of each agent of a per-agent schedule. Long streaks are also listed by their last failure.
--@include owed
local clear_agent_streak, extend_agent_streak
do  -- A script may have only 200 local names at once.
  local LONGEST_REASON = 200
  local has_streaks, recovered = {}, {}

  local function drop_agent_streaks(routine, agents)
    bulk('HDEL', 'agent_streaks:' .. routine, agents)
    bulk('ZREM', 'failing_agents:' .. routine, agents)
  end

  local function drop_recovered(routine)
    local agents, found = recovered[routine] or {}, {}
    for position, streak in ipairs(bulk('HMGET', 'agent_streaks:' .. routine, agents)) do
      if streak then found[#found + 1] = agents[position] end
    end
    drop_agent_streaks(routine, found)
    recovered[routine] = nil
  end

  -- Nearly every job comes here, so a script asks about all its agents at once.
  function clear_agent_streak(routine, agent)
    if has_streaks[routine] == nil then has_streaks[routine] = call('EXISTS', 'agent_streaks:' .. routine) == 1 end
    if has_streaks[routine] then
      local agents = recovered[routine] or {}
      recovered[routine], agents[#agents + 1] = agents, agent
    end
  end

  -- Nothing says that an agent has left an `agents=` function, so each new streak looks for old ones to drop.
  local function drop_stale_streaks(routine)
    local sample = call('HRANDFIELD', 'agent_streaks:' .. routine, 2, 'WITHVALUES')
    for position = 1, #sample, 2 do
      local last = (decode(sample[position + 1]) or {}).last or 0
      if last < now - Limit.KEEP_AGENT_STREAKS then drop_agent_streaks(routine, {sample[position]}) end
    end
  end

  function extend_agent_streak(job, reason)
    if not entry_for(job) then return end  -- A run that outlives its routine must leave nothing behind.
    local routine, key = job.routine, 'agent_streaks:' .. job.routine
    drop_recovered(routine)
    local streak = decode(call('HGET', key, job.agent))
    if not streak then
      drop_stale_streaks(routine)
      streak = {first = now, count = 0}
    end
    if #reason > LONGEST_REASON then  -- Cut between characters.
      reason = string.gsub(string.sub(reason, 1, LONGEST_REASON), '[\192-\255][\128-\191]*$', '')
    end
    streak.count, streak.last, streak.reason = streak.count + 1, now, reason
    call('HSET', key, job.agent, cjson.encode(streak))
    if streak.count >= Limit.DEGRADED_AT then call('ZADD', 'failing_agents:' .. routine, now, job.agent) end
    has_streaks[routine] = true
  end

  closers[#closers + 1] = function()
    for routine in pairs(recovered) do drop_recovered(routine) end
  end
end
