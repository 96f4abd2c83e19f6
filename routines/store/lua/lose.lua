-- Deals with jobs that no worker has reported since `before`, though their queue has moved past them.
-- Returns whether there may be more.
--@include endings
local MOST_RESENDS = 10
local key = 'jobs:queued:' .. input.queue
local is_served = call('SISMEMBER', 'served', input.queue) == 1
local ids = oldest(key, '(' .. digits(input.before), 500)
load_jobs(ids)
for _, id in ipairs(ids) do
  local job = jobs[id]
  suspect(nil, id)
  if not job or index_of(job) ~= key then
    call('ZREM', key, id)
  elseif job.priority and not input.was_empty then
    call('ZADD', key, input.before, id)  -- Others may have overtaken it.
  elseif job.expires and job.expires < now then
    end_job(job, State.EXPIRED, 'its message expired')
  elseif is_plain(job) and not is_served then
    end_job(job, State.LOST, 'its message left the queue, but no worker with the library reads that queue')
  else
    repaired('lost message', job.routine, id)
    touch(job)
    job.resent = (job.resent or 0) + 1
    if is_plain(job) and not job.acks_late then
      end_job(job, State.LOST, 'its message was lost, and the task is not acks_late')
    elseif job.resent > MOST_RESENDS then
      end_job(job, State.LOST, 'its message was lost ' .. job.resent .. ' times')
    else
      move(job, State.UNSENT)
    end
  end
end
return #ids == 500
