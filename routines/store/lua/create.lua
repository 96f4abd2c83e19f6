-- Records jobs that no timer made, such as a backfill's. Returns those that the caller must send.
--@include creation
load_jobs(column(input.jobs, 'id'))
for _, job in ipairs(input.jobs) do
  if not jobs[job.id] then create_job(job, input.overlap, input.serial) end
end
return ready_jobs()
