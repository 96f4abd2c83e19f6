-- Records jobs that no timer made: manual runs, retries and backfills. Returns those the caller must send.
--@include admission audit
local to_send = {}
load_jobs(column(input.jobs, 'id'))
for _, job in ipairs(input.jobs) do
  if not jobs[job.id] then
    job.slot = job.slot or now
    job.share = input.route and share_of(input.route, job.agent)
    new_job(job)
    -- A manual run starts at once whatever else runs, but later slots see it as an overlap.
    local overlap = not input.serial and holder_of(job.routine) and 'allow' or input.overlap
    if admit(job, overlap, 0, input.serial) then to_send[#to_send + 1] = job.id end
  end
end
if input.change then note_change(input.change) end
return to_send
