-- A job is followed by at most one retry or rerun, so each piece of work has one latest job, and only that counts.
--@include jobs pauses
-- Returns nothing if retention has deleted it.
local function latest_of(job)
  while job and job.retried_as do job = job_by(job.retried_as) end
  return job
end

-- Returns a fan-out and those that it retries, newest first.
local function runs_of(fan_out)
  local runs = {}
  while fan_out do
    runs[#runs + 1] = fan_out
    fan_out = fan_out.retry_of and job_by(fan_out.retry_of)
  end
  return runs
end

local function child_in(runs, agent)
  for _, run in ipairs(runs) do
    local prefix = 'p:' .. run.id .. '\t' .. agent
    local place = call('ZRANGEBYLEX', 'history', '[' .. prefix .. '\t', '(' .. prefix .. '\n', 'LIMIT', 0, 1)[1]
    local child = place and job_by(string.match(place, '[^\t]*$'))
    if child then return child end
  end
end

-- Says why the work of a latest job is not to be done again, if it is not.
local function why_settled(job)
  return not job and 'forgotten'
    or is_under_way(job) and 'under way'
    or (job.state == State.SUCCEEDED or job.completed) and 'succeeded'
    or nil
end

-- `is_gone` is for an agent that the application's function no longer gives.
local function why_barred(agent, is_stored, is_gone)
  if is_gone or is_stored and call('HEXISTS', 'agents', agent) == 0 then return 'deleted' end
  return is_stored and why_inactive(agent) or is_agent_paused(agent) and 'paused' or nil
end

-- Says why these fan-outs owe an agent nothing, if so. Also returns the agent's latest job, if it has one.
local function why_not_owed(runs, agent, makes_up)
  local child = child_in(runs, agent)
  if not child then return nil end
  local last = latest_of(child)
  -- A skip is no failure, unless it only put off a retry, or the job in question was skipped as a whole.
  local is_skipped = last and last.state == State.SKIPPED and (last.started or last.trigger ~= Trigger.RETRY)
    and not (was_left_out(last) and (makes_up or last.trigger == Trigger.BACKFILL))
  return is_skipped and runs[#runs].state ~= State.SKIPPED and 'skipped' or why_settled(last), last
end
