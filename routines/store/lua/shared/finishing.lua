-- Ending an attempt. `store/jobs.py` declares what an outcome holds.
--@include owed endings damage
-- What a run that succeeded leaves for the next.
local function remember(job, outcome)
  if not entry_for(job) then return end  -- A run that outlives its routine must leave nothing behind.
  if outcome.memory == '{}' then
    call('HDEL', 'memory:' .. job.routine, job.agent or '')
  elseif outcome.memory then
    call('HSET', 'memory:' .. job.routine, job.agent or '', outcome.memory)
    if job.is_guest then call('SADD', 'have_guests', job.routine) end
  end
  if outcome.seen and call('HEXISTS', 'routines', job.routine) == 1 then
    local key = 'seen:' .. job.routine
    if call('SADD', 'have_seen', job.routine) == 0 and call('EXISTS', key) == 0 then
      note_damage("a flow's seen items were deleted from the store, so it handled them again", job.routine)
    end
    bulk('ZADD', key, scored(digits(now), outcome.seen))
    -- The marks of this run always stay, or a source with more items than the limit would repeat itself.
    local expired = call('ZCOUNT', key, '-inf', now - settings.keep_seen_for)
    local excess = math.max(expired, call('ZCARD', key) - math.max(settings.keep_seen, #outcome.seen))
    if excess > 0 then call('ZREMRANGEBYRANK', key, 0, math.min(excess, 20000) - 1) end
  end
end

-- What became of an attempt whose job goes on.
local function state_of_attempt(outcome)
  if outcome.state == State.WAITING then return outcome.error and State.FAILED or 'snoozed' end
  if outcome.state == State.FANNED then return outcome.each and State.FANNED or State.SUCCEEDED end
  return outcome.error and 'retried' or 'interrupted'
end

-- A first attempt that succeeded and logged nothing needs no row: only its arguments or result are news.
local function is_plain_success(job, outcome)
  local noted = outcome.noted
  return outcome.state == State.SUCCEEDED and noted and not (noted.log or noted.step or noted.traceback)
    and job.attempt == 1 and not (job.last_started or job.is_noted)
end

local function wait_for_children(job, outcome, token)
  move(job, State.FANNED)
  if outcome.each then  -- A flow keeps its overlap lock.
    step_back(job)
    outcome.each.left, outcome.each.queue, outcome.each.token = outcome.listed, job.queue, token
    outcome.each.offset, outcome.each.id_ending = 0, string.sub(as_job_id(job.id .. digits(now) .. token), 9)
    add_page(job.id, ITEMS, outcome.each, {})
    serve_by(list_resource(job.id, ITEMS), now)
    job.fanned_at, job.checked = now, nil
  else
    release_all(job)
    job.left_out, job.retired, job.rolls = job.left_out or 0, outcome.retired, outcome.rolls
  end
  job.waits_for, job.listed_by, job.token, job.unknown_since = 'children', token, nil, nil
  job.open, job.unmade = (job.open or 0) + outcome.listed, nonzero((job.unmade or 0) + outcome.listed)
  job.children, job.overlapped, job.stored_agents = job.children or {}, nonzero(outcome.overlapped), outcome.stored_agents
  job.owes_then = outcome.has_then
  clear_streak('rejected', job.routine)
  settle_parent(job)
end

-- The run is as good as its children, unless it was for that function alone.
local function end_after_then(job)
  job.owes_then = nil
  local may_be_alone = job.retry_of or not (job.retired or job.overlapped)
  if may_be_alone and not next(job.children) then return end_job(job, State.SUCCEEDED) end
  end_job(job, outcome_of(job))
end

-- Returns false to a superseded attempt.
local function finish_job(outcome, token)
  local cancelled = job_by(outcome.id)
  if cancelled and cancelled.stopping == token then
    cancelled.completed = outcome.state == State.SUCCEEDED and not outcome.is_cut_short or nil
    if cancelled.completed and cancelled.item then save_result(cancelled, outcome.gave) end
    if cancelled.completed then cancelled.owes_then = nil end
    cancelled.steps = outcome.steps or cancelled.steps
    note_stopped(cancelled, outcome)
  end
  local job = held_job(outcome.id, token)
  if not job and outcome.noted and jobs[outcome.id] then amend_attempt(jobs[outcome.id], token, outcome) end
  if not job or (job.state == State.LOST and outcome.state ~= State.SUCCEEDED and outcome.state ~= State.FAILED) then return false end
  touch(job)
  local is_done = outcome.state == State.SUCCEEDED or outcome.state == State.SKIPPED
  if job.item and is_done and not save_result(job, outcome.gave or '[]') then
    outcome.state, outcome.error = State.FAILED, "the step's results are over " .. Limit.LARGEST_ITEMS .. ' bytes as JSON'
  end
  job.error, job.steps, job.empty = outcome.error, outcome.steps or job.steps, outcome.empty
  job.progress = outcome.progress or job.progress
  if outcome.state ~= State.UNSENT then turn_gate.settle(job, outcome.took or now - job.since) end
  -- A pack's jobs are started and reported together, so each tells its own times.
  local began = outcome.waited and math.min(job.since + outcome.waited, now)
  if began and job.started == job.since then job.started = began end
  if began and job.last_started then job.last_started = began end
  local goes_on = UNFINISHED[outcome.state]
  if outcome.state == State.UNSENT and not (outcome.noted or outcome.steps) then
    job.is_noted = true  -- There is nothing to tell.
  elseif is_plain_success(job, outcome) then
    commit('HSET', 'details', {job.id, cjson.encode(outcome.noted)})
  elseif outcome.noted or goes_on or job.is_noted or outcome.state == State.LOST then
    local ended = began and math.min(began + outcome.took, now)
    note_attempt(job, goes_on and state_of_attempt(outcome) or outcome.state, outcome.error, outcome.noted, ended)
  end
  job.item_counts = outcome.item_counts
  if outcome.is_uncharged then uncharge(job) end

  if outcome.state == State.WAITING then
    take_back(job, now + outcome.delay)
    job.reason, job.unknown_since = outcome.reason, outcome.unknown_since
    if not outcome.is_uncharged then count('retry') end
  elseif outcome.state == State.UNSENT then  -- It was given back before it began, or at a checkpoint.
    if not (job.attempt or job.saved or job.children) then job.started = nil end
    take_back(job, now)
    job.pack_limit = outcome.pack_limit or job.pack_limit
  elseif outcome.state == State.QUEUED then  -- Celery has put the task back itself.
    job.queue, job.eta = outcome.queue or job.queue, outcome.delay and now + outcome.delay
    job.retries = outcome.retries ~= 0 and outcome.retries or nil
    leave_to_celery(job, job.eta)
  elseif outcome.state == State.FANNED then
    wait_for_children(job, outcome, token)
  else
    if outcome.seen or outcome.memory then remember(job, outcome) end
    if job.owes_then and is_done then
      end_after_then(job)
    else
      end_job(job, outcome.state, outcome.reason, outcome.delay)
    end
    if began then job.since = math.min(began + outcome.took, now) end
  end
  return true
end
