-- Recording a job that no timer made.
--@include admission audit
-- A `serial` job waits for earlier runs.
local function create_job(job, overlap, serial)
  job.slot, job.overlap, caller_sends = job.slot or now, overlap ~= 'allow' and (serial and 'wait' or 'skip') or nil, send_all
  new_job(job)
  -- A manual run starts at once whatever else runs, but later slots see it as an overlap.
  if job.overlap == 'skip' and (holder_of(lock_of(job)) or overlap_gate.obstacle(job)) then job.overlap = nil end
  admit(job)
end
