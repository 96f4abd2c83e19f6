-- Takes a row that made a script fail out of the others' way. It uses only one small shared piece, as
-- another may be what failed.
--@include enqueued
if input.job then
  local job = record_of(call('HGET', 'jobs', input.job)) or {}
  local unfinished = States.UNFINISHED
  call('ZREM', 'jobs:' .. tostring(job.state), input.job)
  call('ZREM', 'jobs:waiting:' .. tostring(job.routine), input.job)
  call('ZREM', 'jobs:queued:' .. tostring(job.queue), input.job)
  if unfinished[job.state or ''] and type(job.slot) == 'number' then
    count_enqueued(job, -1)
    job.state, job.since, job.error = State.FAILED, now, input.problem
    job.token, job.waits_for, job.holds, job.is_later = nil
    call('HSET', 'jobs', input.job, cjson.encode(job))
    call('ZADD', 'jobs:' .. State.FAILED, now, input.job)
    if call('EXISTS', 'archive') == 1 then call('ZADD', 'unarchived', now, input.job) end
    count('job:' .. State.FAILED)
    if is_ending_heard then emit('ended', nil, cjson.encode(job), input.job) end
  else
    call('HDEL', 'jobs', input.job)
  end
  emit('invalid', type(job.routine) == 'string' and job.routine or nil, input.problem, input.job)
else
  call('ZADD', 'timers', 'XX', 'inf', input.routine)
  call('HSET', 'invalid', input.routine, input.problem)
  emit('invalid', input.routine, input.problem)
end
