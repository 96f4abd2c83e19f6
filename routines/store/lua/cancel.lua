-- Ends the jobs that are unfinished, and returns their ids. A running attempt stops at its next checkpoint.
--@include endings
local ended = {}
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  local applies = job and UNFINISHED[job.state] and (input.state == State.CANCELLED
    or input.state == State.EXPIRED and (job.state == State.UNSENT or job.state == State.QUEUED)
    or input.state == State.REFUSED and job.state ~= State.RUNNING)
  if applies then
    end_job(job, input.state, input.reason)
    ended[#ended + 1] = id
  end
end
return ended
