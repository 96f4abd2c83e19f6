-- Beginning an attempt. `store/jobs.py` declares what a message holds.
--@include endings owed
local has_memory = {}

local function memory_of(job)
  local key = 'memory:' .. job.routine
  if has_memory[key] == nil then has_memory[key] = call('EXISTS', key) == 1 end
  return has_memory[key] and call('HGET', key, job.agent or '') or nil
end

local has_zones

local function stays_of(job)
  if has_zones == nil then has_zones = job.agent and call('EXISTS', 'agent_zones') == 1 end
  return has_zones and job.agent and call('HGET', 'agent_zones', job.agent) or nil
end

-- Returns the job and what it needs to run, or nothing if it must not run. `others` is as gates/turn.lua takes it.
local function start_job(id, message, others)
  local job = job_by(id)
  -- A task's own retry is Celery's, and a broadcast is for every worker, so neither is ever a duplicate.
  local may_repeat = is_plain(message) and (message.retries > 0 or message.broadcast)

  -- Lets the task run with no hold on the record.
  local function unrecorded()
    local known = job or {id = id, kind = message.kind, routine = message.routine, slot = now}
    known.attempt = known.attempt or message.retries + 1
    return {now = now, job = known, stays = stays_of(known)}
  end

  if not job then
    if call('ZSCORE', 'erased:jobs', id) then return nil end
    if may_repeat then return unrecorded() end
    -- A failover may have undone its making. It will then be made again, so its id must stay free.
    local refusal = as_job_id('unknown\t' .. id)
    if job_by(refusal) then return nil end
    job = new_job({id = refusal, kind = message.kind, routine = message.routine, slot = now, trigger = Trigger.UNKNOWN})
    move(job, State.REFUSED)
    job.reason = 'the store has no record of the job ' .. id
    count('job:refused')
    return nil
  end

  local entry, objection = entry_for(job)
  if job.token ~= message.token then  -- Otherwise this is the same call again, after its reply was lost.
    local state = job.state
    local is_awaited = state == State.UNSENT or state == State.QUEUED or (state == State.LOST and is_plain(job) and not job.token)
    -- A retry may come before the attempt that sent it has ended, or come again after its worker died.
    local takes_over = message.retries > 0 and (state == State.RUNNING or state == State.LOST)
    local is_replaced = message.retries == 0 and message.revision ~= job.revision and not job.started
    if is_replaced or not ((is_awaited or takes_over) and message.retries >= (job.retries or 0)) then
      if may_repeat and not (objection or is_replaced) and state ~= State.CANCELLED then return unrecorded() end
      if not job.is_pulled then count('duplicate') end
      return nil
    end

    if objection then
      if state ~= State.LOST then end_job(job, State.REFUSED, objection) end
      return nil
    end

    if others and turn_gate.was_misjudged(job) then return put_off(job, now) end

    if is_awaited and message.retries == 0 and limits_gate.has_closed_to(job) then return put_off(job, now) end

    local may_be_held = job.trigger == Trigger.ENQUEUE and not job.started and state ~= State.LOST
    if may_be_held and pause_over(job.routine, job.agent, now) then return put_off(job, now) end

    if job.had_lock then  -- It was taken for lost, and gave up its overlap lock.
      if holder_of(lock_of(job)) then return {now = now, job = job, overlaps = true} end
      take_lock(job)
      job.had_lock = nil
    end

    if state == State.RUNNING then
      note_attempt(job, 'retried')
      turn_gate.release(job)
    end
    if job.started or job.is_noted then
      job.last_started, job.is_noted = job.started and now, nil
      job.last_sent = job.started and state == State.QUEUED and job.since or nil
    end
    if not (job.started or job.trigger or job.item) then
      -- A generation is the time at which the recurrence was saved, and no earlier slot could have run before that.
      local due = math.max(job.slot, math.min(job.gen or generation_of(entry) or 0, job.created or now))
      local late, bucket = math.max(now - due - (job.delay or 0), 0), 'inf'
      for _, bound in ipairs(Limit.LATENESS_BOUNDS) do
        if late <= bound then bucket = bound break end
      end
      count('late:' .. bucket)
      count('late_total', late)
    end
    if not job.started then note_ping(job, 'start') end
    local sent = job.since
    move(job, State.RUNNING, now + settings.lease)
    job.token, job.worker, job.reason = message.token, message.worker, nil
    job.started, job.attempt = job.started or now, (job.attempt or 0) + 1
    job.retries = message.retries > 0 and message.retries or nil
    job.queue, job.acks_late = job.queue or message.queue, message.acks_late or nil
    job.pack, job.agent_list, job.reroutes = message.pack, nil, nil
    job.broadcast, job.eta = job.broadcast or message.broadcast or nil, nil
    limits_gate.start(job)
    turn_gate.start(job, sent, others)
  end

  return {
    now = now,
    job = job,
    entry = not is_plain(job) and entry or nil,
    memory = not job.item and memory_of(job) or nil,
    each = job.item and call('HMGET', results_key(job_by(job.parent) or {}), 'step', job.item) or nil,
    stays = stays_of(job),
    flow = job.kind == Kind.FLOW and flow_of(job.routine) or nil,
    progress = job.saved and call('HGET', 'progress', job.id) or nil,
  }
end
