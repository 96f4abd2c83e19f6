-- Renews a lease and saves what a next attempt resumes from. Returns false to a superseded attempt.
--@include jobs
local job = held_job(input.id, input.token)
if not job or job.state ~= State.RUNNING then return false end
call('ZADD', 'jobs:running', now + settings.lease, job.id)
if input.progress then
  touch(job)
  job.saved, job.steps, job.excused = true, input.steps, job.attempt > 1 and job.attempt - 1 or nil
  call('HSET', 'progress', job.id, input.progress)
end
return true
