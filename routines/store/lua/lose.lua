-- Deals with jobs that no worker has reported since `before`, though their queue has moved past them.
-- Returns whether there may be more.
--@include endings resending
local MOST_RESENDS, MOST_PLAIN_RESENDS = 10, 3
local key = 'jobs:queued:' .. input.queue

local function send_again_or_lose(job)
  local obstacle, resent = why_not_sent_again(job), job.resent or 0
  local was_interrupted = is_plain(job) and job.started and not obstacle
  if is_plain(job) and not input.has_reader then
    if was_interrupted and now - job.since < settings.target_wait then
      call('ZADD', key, input.before, job.id)  -- Its worker may be starting again.
    else
      end_job(job, State.LOST, 'its message left the queue, but no worker with the library reads that queue')
    end
    return
  end
  if not was_interrupted then repaired('lost message', job.routine, job.id) end
  if obstacle then
    end_job(job, State.LOST, 'its message was lost, and ' .. obstacle)
  elseif resent >= (is_plain(job) and MOST_PLAIN_RESENDS or MOST_RESENDS) then
    end_job(job, State.LOST, 'its message was lost ' .. resent + 1 .. ' times')
  else
    resend(job)
    job.resent = resent + 1
  end
end

local ids = oldest(key, '(' .. digits(input.before), 500)
load_jobs(ids)
for _, id in ipairs(ids) do
  local job = jobs[id]
  suspect(nil, id)
  if not job or index_of(job) ~= key then
    call('ZREM', key, id)
  elseif job.eta and job.eta >= input.before then
    call('ZADD', key, job.eta, id)  -- The broker may keep it out of the queue until then.
  elseif job.priority and not input.was_empty then
    call('ZADD', key, input.before, id)  -- Others may have overtaken it.
  elseif job.expires and job.expires < now then
    end_job(job, State.EXPIRED, 'its message expired')
  else
    send_again_or_lose(job)
  end
end
return #ids == 500
