-- Takes back jobs whose message a worker received and will not run. With `unknown`, the worker lacks the
-- task: the job waits for one that has it, and is rejected if none turns up.
--@include endings
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job and (job.state == 'queued' or job.state == 'unsent') then
    if not input.unknown then
      move(job, 'unsent')
    elseif now - (job.unknown_since or now) >= input.target_wait then
      end_job(job, 'rejected', input.unknown)
    else
      move(job, 'waiting', now + input.delay)
      job.reason, job.unknown_since = input.unknown, job.unknown_since or now
    end
  end
end
