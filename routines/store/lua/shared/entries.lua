-- Upkeep of what is derived from routines' entries.
--@include entry
local targets = {}

-- A disabled routine needs no worker, so it is counted under no task's name.
local function task_and_agent(entry)
  local agent = field_of(entry, Entry.AGENT)
  if not agent then return nil end
  return is_disabled(entry) and '' or field_of(entry, Entry.TASK), agent
end

local function reindex_entry(id, old, new)
  local old_task, old_agent = task_and_agent(old)
  local task, agent = task_and_agent(new)
  if old_task then targets[old_task] = (targets[old_task] or 0) - 1 end
  if task then targets[task] = (targets[task] or 0) + 1 end
  if old_agent == agent then return end
  if old_agent and old_agent ~= '' then call('ZREM', 'index', 'o:' .. old_agent .. '\t' .. id) end
  if agent and agent ~= '' then call('ZADD', 'index', 0, 'o:' .. agent .. '\t' .. id) end
end

-- Keeps a timer of code for a day, in case that code comes back.
local function retire_timer(id, entry)
  local anchor, recurrence = tonumber(field_of(entry, Entry.ANCHOR) or ''), field_of(entry, Entry.RECURRENCE)
  if not (anchor and recurrence) then return end
  local slot = tonumber(call('ZSCORE', 'timers', id))
  local timer = {anchor = anchor, slot = slot ~= math.huge and slot or nil, since = now}
  call('HSET', 'retired', id .. '\t' .. recurrence, cjson.encode(timer))
end

closers[#closers + 1] = function()
  for task, change in pairs(targets) do
    if change ~= 0 and call('HINCRBY', 'targets', task, change) <= 0 then call('HDEL', 'targets', task) end
  end
end
