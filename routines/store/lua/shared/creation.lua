-- Recording a job that no timer made.
--@include admission audit
-- Returns whether the caller must send it. A `serial` job waits for earlier runs.
local function create_job(job, route, overlap, serial)
  job.slot = job.slot or now
  job.share = route and share_of(route, job.agent)
  new_job(job)
  -- A manual run starts at once whatever else runs, but later slots see it as an overlap.
  return (admit(job, not serial and holder_of(lock_of(job)) and 'allow' or overlap, 0, serial))
end
