-- The terms on which a job runs. They are read from its routine each time, so a job that waits follows any change.
--@include owed
local policies, steps_by_routine = {}, {}  -- The first by entry, and by the text that many entries share.
local async_code

local function policy_for(job)
  if job.kind == Kind.CALL then return {limits = job.limits} end
  local entry = entry_for(job) or ''
  if not policies[entry] then
    local text = field_of(entry, Entry.POLICY) or '{}'
    policies[text] = policies[text] or decode(text) or {}
    policies[entry] = policies[text]
  end
  return policies[entry]
end

-- Its limits and its pack are its children's.
local function is_fan_out(job)
  return job.kind == Kind.SYSTEM and (field_of(entry_for(job), Entry.KWARGS) or '') ~= ''
end

local function is_manual(job)
  return job.trigger == Trigger.MANUAL and not job.parent
end

-- Making up for an earlier slot must not cost a later one its run.
local function mends_the_past(job)
  return job.trigger == Trigger.BACKFILL or job.trigger == Trigger.RETRY
end

local function is_scheduled_flow(job)
  return job.kind == Kind.FLOW and not job.trigger
end

local function takes_turns(job)
  return job.agent or job.item or job.kind == Kind.CALL or job.kind == Kind.FLOW and not is_manual(job)
end

-- Whose turn a job takes. A fan-out counts as one agent, and so do all flows and enqueued tasks that have none.
local function tenant_of(job)
  return job.parent and not job.item and 'r:' .. job.routine or 'a:' .. (job.agent or '')
end

local function steps_of(routine)
  if not steps_by_routine[routine] then
    local names = {}
    for position, step in ipairs((decode(flow_of(routine)) or {}).steps or {}) do names[position] = step.use end
    steps_by_routine[routine] = names
  end
  return steps_by_routine[routine]
end

-- Names what a job runs: a task, a list of steps, one parallel step or a system schedule.
local function code_of(job)
  if job.kind == Kind.SYSTEM then return 'listing of ' .. job.routine end
  if job.item then return 'each\t' .. job.step end
  if job.kind == Kind.FLOW then return table.concat(steps_of(job.routine), ' ') end
  return job.kind == Kind.TASK and field_of(entry_for(job), Entry.TASK) or job.routine
end

local function is_async(job)
  async_code = async_code or decode(call('HGET', 'meta', 'async_code')) or {}
  if job.kind ~= Kind.FLOW then return async_code[job.step or job.routine] end
  for _, name in ipairs(steps_of(job.routine)) do
    if async_code[name] then return true end
  end
end

-- The most jobs that it may share a message or a process with, itself included. The pack of an async flow is not
-- meant for the items of a plain step.
local function pack_size_of(job)
  local size = policy_for(job).pack
  if size and job.item and not is_async(job) and is_async({kind = Kind.FLOW, routine = job.routine}) then return 1 end
  return size and not is_fan_out(job) and math.min(size, job.pack_limit or size) or 1
end
