-- What keeps work that was under way from writing an erased agent back: for a day, a digest of its id, and for as
-- long as job records last, the ids of its jobs whose messages may still arrive.
local has_erased

-- Whether the agent was erased lately, or since a moment. One that has been saved again is a new agent.
local function is_erased(agent, since)
  if has_erased == nil then has_erased = call('EXISTS', 'erased:agents') == 1 end
  local moment = has_erased and tonumber(call('ZSCORE', 'erased:agents', redis.sha1hex(agent)))
  return moment and moment >= (since or now - Limit.KEEP_RETIRED) and call('HEXISTS', 'agents', agent) == 0
end

local function note_erased(key, members, length)
  if #members == 0 then return end
  commit('ZREM', key, oldest(key, now - length, 2 * #members))
  commit('ZADD', key, scored(digits(now), members))
  call('PEXPIRE', key, length)
end
