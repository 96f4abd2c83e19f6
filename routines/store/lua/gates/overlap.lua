-- One job of a routine is under way at a time, or one for each agent of a fan-out. `job.overlap` says what a job
-- does if another is: 'skip', 'buffer', 'replace' or 'wait'. It keeps the lock through all its attempts.
--@include locks
local gate = {}
local has_waiters

-- Why a job is no longer owed. Such a one stands in nobody's way.
local function doom_of(job)
  return job and job.state ~= State.RUNNING and not job.stopping and select(2, entry_for(job)) or nil
end

-- Returns the holder of the job's lock, and any job that waits for it ahead of this one.
local function others_of(job)
  local lock = lock_of(job)
  local holder = holder_of(lock)
  if doom_of(holder) then
    end_job(holder, State.REFUSED, doom_of(holder))
    holder = nil
  end
  if has_waiters == nil then has_waiters = call('ZLEXCOUNT', 'waiting', '[overlap\t', '(overlap\n') > 0 end
  local waiter = has_waiters and ahead_in('overlap\t' .. lock, job)
  return holder, waiter and not doom_of(waiter) and waiter
end

local function is_skipped(job, holder, waiter)
  if job.overlap == 'wait' or job.overlap == 'replace' then return false end
  if mends_the_past(holder or waiter) and not job.trigger then return waiter and is_slot_waiting(lock_of(job)) end
  -- A run that an earlier recurrence still owes does not cost the present one its slot.
  local buffers = job.overlap == 'buffer' or holder and not holder.attempt and holder.gen ~= job.gen
  return not buffers or waiter and (holder or length_of_list(list_of(waiter)) > 1)
end

-- Returns the job for which this one would be skipped now.
function gate.obstacle(job)
  local holder, waiter = others_of(job)
  return (holder or waiter) and is_skipped(job, holder, waiter) and (holder or waiter) or nil
end

function gate.try(job)
  if not job.overlap then return nil end
  local holder, waiter = others_of(job)
  local other = holder or waiter
  if other and is_skipped(job, holder, waiter) then
    return end_job(job, State.SKIPPED, 'overlap with job ' .. other.id)
  elseif other and job.overlap ~= 'replace' then
    local list = 'overlap\t' .. lock_of(job)
    job.overlap, has_waiters = 'wait', true
    if line_up(list, list) and not holder then serve_by(list, now) end
    return list
  end
  take_lock(job)
  job.overlap = nil
  if holder then hold(holder, 'overlap', nil) end
  if holder and not holder.stopping then end_job(holder, State.CANCELLED, 'replaced by job ' .. job.id) end
end

function gate.release(job)
  if not held(job, 'overlap') then return end
  hold(job, 'overlap', nil)
  local lock = lock_of(job)
  if holders[lock] == nil then holders[lock] = call('HGET', 'locks', lock) end
  if holders[lock] == job.id then
    set_holder(lock, false)
    serve_by('overlap\t' .. lock, now)
  end
end

-- A lock whose holder is gone is free by itself.
function gate.check() end

return gate
