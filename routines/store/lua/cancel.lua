-- Ends the jobs that are unfinished, and returns their ids. A running attempt stops at its next checkpoint.
-- With `terminate`, its worker is to kill it, also if it was cancelled before.
--@include endings
local ended = {}
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  local applies = job and UNFINISHED[job.state] and (input.state == State.CANCELLED
    or input.state == State.EXPIRED and (job.state == State.UNSENT or job.state == State.QUEUED)
    or input.state == State.REFUSED and job.state ~= State.RUNNING)
  if applies then end_job(job, input.state, input.reason) end
  local is_doomed = input.terminate and job and job.stopping
  -- A pack first gets the time to interrupt the job, and to give back or finish its others.
  if is_doomed then call('ZADD', 'terminating', 'NX', now + (job.pack and Limit.PACK_GRACE or 0), id) end
  if applies or is_doomed then ended[#ended + 1] = id end
end
return ended
