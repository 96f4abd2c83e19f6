-- Renews a lease and saves what a next attempt resumes from. Returns false to a superseded attempt.
--@include jobs
local job = held_job(input.id, input.token)
if not job or job.state ~= 'running' then return false end
call('ZADD', P .. 'jobs:running', now + input.lease, job.id)
if input.progress then
  touch(job)
  job.saved, job.steps = true, input.steps
  call('HSET', P .. 'progress', job.id, input.progress)
end
return true
