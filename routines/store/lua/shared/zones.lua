-- Agents' time zones. `agent_zones` has an agent's stays, "since zone" with tabs between, oldest first, and
-- `zone_agents` lists it under each zone that it has stayed in. `zones` counts the agents now in each.
-- A local schedule's entry ends with its zones, as JSON, each with how much of `max_runs` it has used.
--@include entry
local MOST_STAYS = 20

local function is_local(entry)
  return string.find(field_of(entry, Entry.RECURRENCE) or '', '"local":true', 1, true) ~= nil
end

local function runs_by_zone(entry)
  return decode(field_of(entry, Entry.ZONES)) or {}
end

local function with_runs(entry, runs)
  local old = field_of(entry, Entry.ZONES)
  return (old and string.sub(entry, 1, -#old - 2) or entry) .. '\t' .. cjson.encode(runs)
end

-- A zone with no agent left stays only if it has runs to remember.
local function with_zones_in_use(entry, old_entry)
  local runs = {}
  for zone, used in pairs(runs_by_zone(old_entry)) do runs[zone] = used ~= 0 and used or nil end
  for _, zone in ipairs(call('HKEYS', 'zones')) do runs[zone] = runs[zone] or 0 end
  return with_runs(entry, runs)
end

-- A script cannot work out slots, so it has a beat look at the timer now.
local function look_again(routine, entry)
  local timer = tonumber(call('ZSCORE', 'timers', routine))
  if timer and timer > now and not is_disabled(entry) then
    call('ZADD', 'timers', now + 1, routine)
    wake_by(now + 1)
  end
end

local function zone_in(stay)
  return string.match(stay or '', '[^ \t]*$')
end

local function stays_in(text)
  local stays = {}
  for stay in string.gmatch(text or '', '[^\t]+') do stays[#stays + 1] = stay end
  return stays
end

local arrivals = {}

-- Replaces an agent's stays, where `false` means none.
local function set_stays(agent, old, new)
  local left, entered = zone_in(old), zone_in(new)
  arrivals[left] = (arrivals[left] or 0) - 1
  arrivals[entered] = (arrivals[entered] or 0) + 1
  for _, stay in ipairs(stays_in(old)) do commit('ZREM', 'zone_agents', {zone_in(stay) .. '\t' .. agent}) end
  for _, stay in ipairs(stays_in(new)) do
    if zone_in(stay) ~= '' then commit('ZADD', 'zone_agents', {'0', zone_in(stay) .. '\t' .. agent}) end
  end
  if new then commit('HSET', 'agent_zones', {agent, new}) else commit('HDEL', 'agent_zones', {agent}) end
end

local function move_agent(agent, old, zone, is_new, since)
  local stays = is_new and {} or stays_in(old or '0 ')
  stays[#stays + 1] = digits(since) .. ' ' .. zone
  if #stays > MOST_STAYS then
    table.remove(stays, 1)
    stays[1] = '0 ?'
  end
  set_stays(agent, old, table.concat(stays, '\t'))
end

-- Call this once agents have moved. It touches schedules only if a zone has gained its first or lost its last.
local function follow_zones()
  local has_changed = false
  for zone, change in pairs(arrivals) do
    if zone ~= '' and change ~= 0 then
      local agents = call('HINCRBY', 'zones', zone, change)
      if agents <= 0 then call('HDEL', 'zones', zone) end
      has_changed = has_changed or agents <= 0 or agents == change
    end
  end
  for _, routine in ipairs(has_changed and call('SMEMBERS', 'local') or {}) do
    local entry = call('HGET', 'routines', routine)
    if is_local(entry) then
      call('HSET', 'routines', routine, with_zones_in_use(entry, entry))
      -- One that has made all its runs is over, also for a zone that is new.
      local is_over = policy_of(routine).max_runs and tonumber(call('ZSCORE', 'timers', routine)) == math.huge
      if not is_over then look_again(routine, entry) end
    else
      call('SREM', 'local', routine)
    end
  end
end

-- Counts a run for each of these zones, or gives one back. Returns whether any zone has runs left.
local function count_runs(routine, zones, amount, max_runs)
  local entry = call('HGET', 'routines', routine)
  local runs = runs_by_zone(entry)
  local own = decode(field_of(entry, Entry.RECURRENCE)).tz
  runs[own] = runs[own] or 0
  for _, zone in ipairs(zones) do runs[zone] = math.max((runs[zone] or 0) + amount, 0) end
  call('HSET', 'routines', routine, with_runs(entry, runs))
  for _, used in pairs(runs) do
    if used < max_runs then return true end
  end
  return false
end
