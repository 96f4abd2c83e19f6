-- A worker's claim on a job. Returns the job and what it needs to run, or nothing if it must not run.
--@include endings
local job = job_by(input.id)
if not job then
  job = new_job({id = input.id, kind = input.kind, routine = input.routine, slot = now, trigger = 'unknown'})
  move(job, 'refused')
  job.reason = 'the store has no record of this job'
  count('job:refused')
  return nil
end

local entry = call('HGET', P .. 'routines', job.routine)
if job.token ~= input.token then  -- Otherwise this is the same call again, after its reply was lost.
  local state, retries = job.state, job.retries or 0
  local is_expected = state == 'unsent' or state == 'queued' or (state == 'lost' and is_plain(job) and not job.token)
  -- Celery sends a task's own retry before the attempt that asked for it has ended.
  local is_celery_retry = input.retries > retries and (is_expected or state == 'running' or state == 'lost')
  if not (is_expected and input.retries == retries or is_celery_retry) then
    count('duplicate')
    return nil
  end

  local is_tick = not (job.trigger or job.parent or job.attempt)
  local objection = not entry and job.kind ~= 'pass' and 'the routine is no longer registered'
    or is_tick and tonumber(string.sub(entry, 1, 13)) ~= job.gen and 'the routine was rescheduled'
  if objection then
    if state ~= 'lost' then end_job(job, 'refused', objection) end
    return nil
  end

  if input.agent_limit and job.agent and (state == 'unsent' or state == 'queued') and not job.retries then
    if seats_taken(job.agent) >= input.agent_limit then
      block(job, '\t' .. job.agent)
      return nil
    end
    job.seated = true
    call('ZADD', P .. 'seats', 0, job.agent .. '\t' .. job.id)
  end

  if state == 'queued' then job.sent = job.since end
  if not job.started and not job.trigger then
    local late, bucket = math.max(now - job.slot - (job.delay or 0), 0), 'inf'
    for _, bound in ipairs({50, 250, 1000, 5000, 30000, 300000}) do
      if late <= bound then bucket = bound break end
    end
    count('late:' .. bucket)
    count('late_total', late)
  end
  move(job, 'running', now + input.lease)
  job.token, job.worker, job.reason = input.token, input.worker, nil
  job.started, job.attempt = job.started or now, (job.attempt or 0) + 1
  job.retries = input.retries > 0 and input.retries or nil
  job.queue, job.acks_late = job.queue or input.queue, input.acks_late
end

return {
  now = now,
  job = job,
  entry = not is_plain(job) and entry or nil,
  flow = job.kind == 'flow' and call('HGET', P .. 'flows', string.sub(job.routine, 6)) or nil,
  progress = job.saved and call('HGET', P .. 'progress', job.id) or nil,
}
