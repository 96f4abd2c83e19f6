-- A busy worker has prefetched these jobs' messages, while another is idle. The library's own are sent again, and the
-- later message to start is a duplicate. A plain task gives up its place in the window. Returns the ids of both.
--@include gates
local passed = {}
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job and job.state == State.QUEUED and (held(job, 'turn') or held(job, 'limits')) then
    if is_plain(job) then turn_gate.release(job) else resend(job) end
    passed[#passed + 1] = id
  end
end
return passed
