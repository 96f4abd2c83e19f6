-- Upkeep of what is derived from routines' entries.
local targets = {}

-- A disabled routine needs no worker, so it is counted under no task's name.
local function task_and_agent(entry)
  local policy, task, agent = string.match(entry or '', '^[^\t]*\t[^\t]*\t[^\t]*\t([^\t]*)\t([^\t]*)\t([^\t]*)')
  return policy and string.find(policy, '"enabled":false', 1, true) and '' or task, agent
end

local function reindex_entry(id, old, new)
  local old_task, old_agent = task_and_agent(old)
  local task, agent = task_and_agent(new)
  if old_task then targets[old_task] = (targets[old_task] or 0) - 1 end
  if task then targets[task] = (targets[task] or 0) + 1 end
  if old_agent == agent then return end
  if old_agent and old_agent ~= '' then call('ZREM', P .. 'index', 'o:' .. old_agent .. '\t' .. id) end
  if agent and agent ~= '' then call('ZADD', P .. 'index', 0, 'o:' .. agent .. '\t' .. id) end
end

-- Keeps a timer of code for a day, in case that code comes back.
local function retire_timer(id, entry)
  local anchor, recurrence = string.match(entry or '', '^[^\t]*\t(%d+)\t([^\t]*)')
  if not anchor then return end
  local slot = tonumber(call('ZSCORE', P .. 'timers', id))
  local timer = {anchor = tonumber(anchor), slot = slot ~= math.huge and slot or nil, since = now}
  call('HSET', P .. 'retired', id .. '\t' .. recurrence, cjson.encode(timer))
end

closers[#closers + 1] = function()
  for task, change in pairs(targets) do
    if change ~= 0 and call('HINCRBY', P .. 'targets', task, change) <= 0 then call('HDEL', P .. 'targets', task) end
  end
end
