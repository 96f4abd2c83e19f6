-- Asks the gates again for the jobs that have waited longest unasked, as their routines may have changed, and has
-- the gates check some resources. Returns the jobs that still wait, and whether any has moved.
--@include children
local waiting, entries, has_moved = {}, {}, false
for _, state in ipairs({State.BLOCKED, State.DEFERRED}) do
  local ids = oldest('jobs:' .. state, now - settings.lease / 2, 100)
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job.state == state then
      local before = job.waits_for
      call('ZADD', 'jobs:' .. state, now, id)
      if before then call('ZADD', 'waiting', 0, before .. id) end
      advance(job)
      has_moved = has_moved or job.waits_for ~= before
      if job.waits_for and job.queue then
        waiting[#waiting + 1], entries[job.routine] = as_ready(job), entry_for(job)
        waiting[#waiting].queue = job.queue
      end
    elseif not (job and was_in[job]) then
      call('ZREM', 'jobs:' .. state, id)
    end
  end
end
for _, resource in ipairs(call('ZRANDMEMBER', 'resources', 10)) do
  for _, gate in ipairs(GATES) do gate.check(resource) end
  serve_by(resource, now)
end
return {jobs = waiting, entries = entries, has_moved = has_moved}
