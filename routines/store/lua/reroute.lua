-- Has jobs that have not started wait for another queue. A row is {id, the queue that it was for, the new one}.
-- A message that is left in the old queue becomes a duplicate. Returns how many have moved.
--@include agent_lists gates
local MOST_REROUTES = 20  -- A task's own `apply_async` may never send it where the router says.
local moved = 0
load_jobs(column(input.rows, 1))
for _, row in ipairs(input.rows) do
  local id, old, new = unpack(row)
  local job = jobs[id]
  suspect(nil, id)
  local is_unstarted = job and UNFINISHED[job.state] and job.state ~= State.RUNNING and job.state ~= State.FANNED
  if is_unstarted and (job.queue or '') == old and (job.reroutes or 0) < MOST_REROUTES then
    local list = job.agent_list and agent_list(job.parent, job.agent_list)
    if list then list.queue = new end
    if not job.waits_for then job.reroutes = (job.reroutes or 0) + 1 end
    put_off(job, job.due or now)
    job.queue, moved = new, moved + 1
  end
end
return moved
