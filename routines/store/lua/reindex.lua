-- Puts jobs back into the indexes they are missing from, and drops from `index` the ids that do not belong.
--@include jobs
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  suspect(nil, id)
  if input.index then
    if not job or index_of(job) ~= input.index then call('ZREM', input.index, id) end
  elseif not job then
    if call('HDEL', 'jobs', id) == 1 then repaired('unreadable job', nil, id) end
  else
    if job.is_later then
      call('ZADD', 'later', 'LT', job.slot, job.routine)
    elseif job.since > now + 60000 then  -- It was written while the clock was ahead.
      touch(job)
      job.due, job.since = job.due and now + job.due - job.since, now
      scores[job] = job.due or (job.state == State.RUNNING and now + settings.lease or now)
    end
    if job.state == State.QUEUED then call('SADD', 'queues', job.queue) end
    local score = job.due or (job.state == State.RUNNING and now + settings.lease or job.since)
    if call('ZADD', index_of(job), 'NX', score, id) == 1 and UNFINISHED[job.state] then
      repaired('job without a timer', job.routine, id)
      wake_by(score)
    end
  end
end
