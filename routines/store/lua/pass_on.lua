-- A busy worker has prefetched these jobs' messages. One that holds permits keeps others waiting for as long as that
-- worker is busy, so it is sent again if a process is idle. The later message to start is a duplicate.
-- Returns the ids of those jobs.
--@include jobs window_size
local passed = {}
if call('EXISTS', 'limits') == 0 then return passed end  -- Nothing waits for a permit.
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job and job.state == State.QUEUED and job.permits and not is_plain(job) and select(2, readers_of(job.queue)) > 0 then
    move(job, State.UNSENT)
    passed[#passed + 1] = id
  end
end
return passed
