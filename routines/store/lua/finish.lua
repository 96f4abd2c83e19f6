-- Records how an attempt ended. Returns false to a superseded attempt.
--@include endings damage
if (job_by(input.id) or {}).stopping == input.token then note_stopped(jobs[input.id]) end
local job = held_job(input.id, input.token)
if not job or (job.state == State.LOST and input.state ~= State.SUCCEEDED and input.state ~= State.FAILED) then return false end
touch(job)
job.error, job.steps, job.empty = input.error, input.steps or job.steps, input.empty

if input.state == State.WAITING then
  requeue(job, State.WAITING, now + input.delay)
  job.reason, job.unknown_since = input.reason, input.unknown_since
  if not input.unknown_since then
    count('retry')
  else  -- The worker lacked the code, so this was no attempt.
    job.attempt = job.attempt > 1 and job.attempt - 1 or nil
  end
elseif input.state == State.QUEUED then  -- Celery has put the task back itself.
  job.queue, job.eta = input.queue or job.queue, input.delay and now + input.delay
  job.retries = input.retries ~= 0 and input.retries or nil
  call('SADD', 'queues', job.queue)
  requeue(job, State.QUEUED, job.eta)
elseif input.state == State.FANNED then
  requeue(job, State.FANNED)
  free_lock(job)
  clear_streak('rejected', job.routine)
  settle_parent(job)
else
  if input.seen and call('HEXISTS', 'routines', job.routine) == 1 then
    local key, marks, moment = 'seen:' .. job.routine, {}, digits(now)
    for position, mark in ipairs(input.seen) do marks[2 * position - 1], marks[2 * position] = moment, mark end
    if call('SADD', 'have_seen', job.routine) == 0 and call('EXISTS', key) == 0 then
      note_damage("a flow's seen items were deleted from the store, so it handled them again", job.routine)
    end
    bulk('ZADD', key, marks)
    -- The marks of this run always stay, or a source with more items than the limit would repeat itself.
    local expired = call('ZCOUNT', key, '-inf', now - settings.keep_seen_for)
    local excess = math.max(expired, call('ZCARD', key) - math.max(settings.keep_seen, #input.seen))
    if excess > 0 then call('ZREMRANGEBYRANK', key, 0, math.min(excess, 20000) - 1) end
  end
  end_job(job, input.state, input.reason, input.delay)
end
return true
