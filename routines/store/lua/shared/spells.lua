-- When agents were active. `joined` has the start of the present spell, and `spells` the earlier ones, as
-- "start end" with tabs between, oldest first.
local MOST_SPELLS = 20

local function begin_spells(agents)
  if not agents[1] or call('EXISTS', 'code') == 0 then return end  -- No per-agent schedule has had a slot.
  commit('ZREM', 'joined', oldest('joined', now - settings.keep_jobs_for, 2 * #agents))
  commit('ZADD', 'joined', scored(digits(now), agents))
end

local function end_spell(agent)
  local spells = {}
  for spell in string.gmatch(call('HGET', 'spells', agent) or '', '[^\t]+') do spells[#spells + 1] = spell end
  spells[#spells + 1] = string.format('%d %d', tonumber(call('ZSCORE', 'joined', agent)) or 0, now)
  if #spells > MOST_SPELLS then table.remove(spells, 1) end
  commit('HSET', 'spells', {agent, table.concat(spells, '\t')})
end
