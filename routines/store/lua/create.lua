-- Records jobs that no timer made, such as a backfill's. Returns those that the caller must send.
--@include creation
local to_send = {}
load_jobs(column(input.jobs, 'id'))
for _, job in ipairs(input.jobs) do
  if not jobs[job.id] and create_job(job, input.route, input.overlap, input.serial) then
    to_send[#to_send + 1] = job.id
  end
end
return to_send
