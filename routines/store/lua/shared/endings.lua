-- The one way for a job to end, with all that follows from it.
--@include agent_lists checkpoints deadlines details gates streaks agent_streaks passes pings
local WHOLE_RUNS = Kinds.WHOLE_RUNS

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

local function track_enqueued_streak(job)
  if job.state == State.SUCCEEDED then
    clear_streak('enqueued', job.routine)
  elseif is_enqueued(job) and (has_failed(job) or job.state == State.REJECTED) then
    extend_streak('enqueued', job.routine, job.error or job.reason or job.state)
  end
end

local function track_streaks(job)
  local routine, state = job.routine, job.state
  local is_for_some = job.kind == Kind.SYSTEM and job.children and (job.retry_of or job.makes_up)  -- They have streaks of their own.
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
  elseif has_failed(job) and not is_for_some then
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

local function with_commas(amount)
  if amount < 1000 then return tostring(amount) end
  return with_commas(math.floor(amount / 1000)) .. string.format(',%03d', amount % 1000)
end

local function outcome_of(parent)
  local tally, overlapped = parent.children, parent.overlapped or 0
  local good, skipped, bad = tally.succeeded or 0, tally.skipped or 0, 0
  for _, children in pairs(tally) do bad = bad + children end
  bad = bad - good - skipped
  local left_out = (parent.left_out or 0) + (parent.retired or 0)
  local of_all = ' of ' .. with_commas(good + bad + overlapped + parent.open + left_out) .. ' agents '
  if parent.open > 0 then return State.PARTIAL, with_commas(parent.open) .. of_all .. 'will run once their pause is lifted' end
  if bad > 0 then
    return good > 0 and State.PARTIAL or State.FAILED, with_commas(bad + left_out + overlapped) .. of_all .. 'did not succeed'
  end
  if good == 0 then return State.SKIPPED, 'every agent was skipped' end
  if left_out > 0 then return State.PARTIAL, with_commas(left_out + overlapped) .. of_all .. 'were left out' end
  if overlapped > 0 then return State.PARTIAL, with_commas(overlapped) .. of_all .. 'were skipped for overlap' end
  return State.SUCCEEDED
end

-- A flow goes on with its children's results, or fails for want of some.
local function settle_flow(flow)
  local tally, all = flow.children, 0
  for _, children in pairs(tally) do all = all + children end
  local bad, objection = all - (tally.succeeded or 0) - (tally.skipped or 0), select(2, entry_for(flow))
  if objection then return end_job(flow, State.REFUSED, objection) end
  if bad == 0 then return put_off(flow, now) end
  local reason = with_commas(bad) .. ' of ' .. with_commas(all) .. ' items did not succeed'
  flow.error = flow.error or reason
  end_job(flow, State.FAILED, reason)
end

-- A parent that has more to do goes on once all its children have ended.
-- Any other waits for its children, but not for those whose agents are paused. It ends as partial without them, and
-- gets its true outcome once they have run.
function settle_parent(parent)
  if parent.state == State.FANNED and (parent.kind == Kind.FLOW or parent.owes_then) then
    if parent.open > 0 then return end
    if not parent.owes_then then return settle_flow(parent) end
    parent.attempt = nil  -- Its last function has attempts of its own.
    return put_off(parent, now)
  end
  local has_others = parent.open == 0 or next(parent.children)
  if parent.state == State.FANNED and parent.open == (parent.paused or 0) and has_others then
    end_job(parent, outcome_of(parent))
  elseif parent.state == State.PARTIAL then
    local state, reason = outcome_of(parent)
    if state ~= parent.state then move(parent, state) end
    parent.reason = reason
  end
end

-- A job that was cancelled while it ran has now really stopped.
local function note_stopped(job, outcome)
  note_attempt(job, State.CANCELLED, outcome and outcome.error, outcome and outcome.noted)
  touch(job)
  job.stopping, job.since, scores[job] = nil, now, now
  release_all(job)
  retire_checkpoint(job)
  call('ZREM', 'stopping', job.id)
  call('ZREM', 'terminating', job.id)
end

function end_job(job, state, reason, pass_delay)
  if job.state == State.RUNNING and state == State.CANCELLED then
    job.stopping = job.token
    call('ZADD', 'stopping', now + settings.lease, job.id)
  end
  if job.agent_list and job.waits_for then serve_by(list_resource(job.parent, job.agent_list), now) end
  if job.kind == Kind.FLOW and (job.open or 0) > 0 then  -- Its list stops its children.
    add_page(job.id, ITEMS, {left = 0}, {})
    serve_by(list_resource(job.id, ITEMS), now)
  end
  move(job, state)
  stop_waiting(job)
  job.reason, job.overlap, job.agent_list = reason, nil, nil
  job.last_served, job.checked = nil, nil  -- They name agents, which may be erased.
  if state == State.LOST then job.had_lock = held(job, 'overlap') else job.token = nil end
  if not job.stopping then
    retire_checkpoint(job)
    release_all(job)
  end
  count('job:' .. state)
  if job.kind == Kind.CALL then count(job.routine .. '\t' .. state) end
  if job.kind == Kind.CALL or job.kind == Kind.FLOW then track_enqueued_streak(job) end
  if job.kind == Kind.AGENT then track_agent_streak(job) end
  if job.parent then
    local parent = job_by(job.parent)
    if parent then
      touch(parent)
      if job.started and not job.item and parent.state == State.FANNED then parent.last_served = job.agent end
      parent.open, parent.children[state] = parent.open - 1, (parent.children[state] or 0) + 1
      if was_left_out(job) then
        local kind = reason == Name.SWITCHED_OFF and 'switched_off' or 'left_out'
        parent[kind] = (parent[kind] or 0) + 1
      end
      if job.item and state == State.FAILED and parent.state == State.FANNED then
        parent.error = parent.error or 'item ' .. job.item .. ' of ' .. job.step .. ': ' .. (job.error or reason or state)
      end
      settle_parent(parent)
    end
  elseif job.kind == Kind.PASS then
    overlap_gate.release(job)  -- Even one that is stopping can lease no more items.
    next_pass(string.sub(job.routine, #Name.BACKLOG + 1), pass_delay)
  elseif WHOLE_RUNS[job.kind] then
    track_streaks(job)
    ping_ending(job)
    if state == State.SUCCEEDED then meet_deadline(job) end
  end
end

local function uncharge(job)
  job.attempt = job.attempt > 1 and job.attempt - 1 or nil
end

-- Takes a job off its worker, to be admitted again at that moment.
local function take_back(job, moment)
  put_off(job, moment)
  job.token, job.unknown_since = nil, nil
end

-- Celery has a plain task's message again, so the job keeps its limits.
local function leave_to_celery(job, moment)
  turn_gate.release(job)
  call('SADD', 'queues', job.queue)
  move(job, State.QUEUED, moment)
  job.token, job.unknown_since = nil, nil
end
