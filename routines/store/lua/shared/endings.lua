-- The one way for a job to end, with all that follows from it.
--@include checkpoints details entry locks streaks agent_streaks passes pings
local function has_failed(job)
  return job.state == State.FAILED or (job.state == State.LOST and job.started)
end

local function track_agent_streak(job)
  if job.state == State.SUCCEEDED then
    clear_agent_streak(job.routine, job.agent)
  elseif has_failed(job) then
    extend_agent_streak(job, job.error or job.reason or job.state)
  end
end

local function track_streaks(job)
  local routine, state = job.routine, job.state
  if state == State.REJECTED then
    extend_streak('rejected', routine, job.reason)
  elseif state == State.SUCCEEDED or state == State.PARTIAL then
    clear_streak('failed', routine)
    clear_streak('rejected', routine)
    if job.empty then
      extend_streak('empty', routine, 'no items')
    elseif job.kind == Kind.FLOW then
      clear_streak('empty', routine)
    end
  elseif has_failed(job) then
    clear_streak('rejected', routine)
    local length = extend_streak('failed', routine, job.error or job.reason or state)
    local limit = tonumber(policy_of(routine).pause_after)
    if limit and length > 0 and length % limit == 0 and not pause_over(routine, nil, now) then
      local note = 'paused after ' .. length .. ' failures in a row'
      add_pause('r:' .. routine, {since = now, note = note, by = 'routines'})
      emit('auto_pause', routine, note)
    end
  end
end

local end_job

local function settle_parent(parent)
  if parent.state ~= State.FANNED or parent.open > 0 then return end
  local tally = parent.children
  local good, skipped, bad = tally.succeeded or 0, tally.skipped or 0, 0
  for _, children in pairs(tally) do bad = bad + children end
  bad = bad - good - skipped
  if bad > 0 then
    end_job(parent, good > 0 and State.PARTIAL or State.FAILED, bad .. ' of ' .. (good + bad) .. ' agents did not succeed')
  elseif good > 0 then
    end_job(parent, State.SUCCEEDED)
  else
    end_job(parent, State.SKIPPED, 'every agent was skipped')
  end
end

-- A job that was cancelled while it ran has now really stopped.
local function note_stopped(job, outcome)
  note_attempt(job, State.CANCELLED, outcome and outcome.error, outcome and outcome.noted)
  touch(job)
  job.stopping, job.pack, job.since, scores[job] = nil, nil, now, now
  release_permits(job)
  free_lock(job)
  retire_checkpoint(job)
  call('ZREM', 'stopping', job.id)
  call('ZREM', 'terminating', job.id)
end

function end_job(job, state, reason, pass_delay)
  if job.state == State.RUNNING and state == State.CANCELLED then
    job.stopping = job.token
    call('ZADD', 'stopping', now + settings.lease, job.id)
  end
  move(job, state)
  job.reason = reason
  if reason == 'paused' and not job.parent then job.pauses = pauses_over(job.routine, job.agent, now) end
  if state == State.LOST then job.had_lock = job.lane else job.token = nil end
  if not job.stopping then retire_checkpoint(job) end
  count('job:' .. state)
  unlist_blocked(job)
  if not job.stopping or job.kind == Kind.PASS then free_lock(job) end
  if job.kind == Kind.AGENT then track_agent_streak(job) end
  if job.parent then
    local parent = job_by(job.parent)
    if parent then
      touch(parent)
      parent.open, parent.children[state] = parent.open - 1, (parent.children[state] or 0) + 1
      settle_parent(parent)
    end
  elseif job.kind == Kind.PASS then
    next_pass(string.sub(job.routine, #Name.BACKLOG + 1), pass_delay)
  elseif job.kind ~= Kind.AGENT then  -- One agent's run says nothing of the others'.
    track_streaks(job)
    ping_ending(job)
  end
end

local function uncharge(job)
  job.attempt = job.attempt > 1 and job.attempt - 1 or nil
end

-- Takes a job off its worker without ending it.
local function requeue(job, state, score)
  move(job, state, score)
  job.token, job.unknown_since = nil, nil
end
