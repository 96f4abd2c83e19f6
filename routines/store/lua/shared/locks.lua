-- An overlap lock is held by one unfinished or stopping job at a time. The holder's record is the truth, so a lock
-- whose holder has ended or vanished is free.
--@include waiting
local holders, changed_locks = {}, {}

local function load_locks(locks)
  local ids = {}
  for position, id in ipairs(bulk('HMGET', 'locks', locks)) do
    if holders[locks[position]] == nil then holders[locks[position]] = id end
    if id then ids[#ids + 1] = id end
  end
  load_jobs(ids)
end

-- A local schedule's slot overlaps only with an earlier one of the same zones.
local function lock_of(job)
  if job.zones then return job.routine .. '\t\t' .. redis.sha1hex(table.concat(job.zones, ' ')) end
  return (job.parent or job.part_of) and job.routine .. '\t' .. job.agent or job.routine
end

local function holder_of(lock)
  if holders[lock] == nil then load_locks({lock}) end
  local job = holders[lock] and job_by(holders[lock])
  return job and is_under_way(job) and job
end

-- Jobs that mend the past have earlier slots, so one for a later slot would be the last in the lock's list.
local function is_slot_waiting(lock)
  local last = last_in('overlap\t' .. lock)
  return last and not mends_the_past(last)
end

local function set_holder(lock, id)
  holders[lock], changed_locks[lock] = id, true
end

local function take_lock(job)
  hold(job, 'overlap', true)
  set_holder(lock_of(job), job.id)
end

closers[#closers + 1] = function()
  local taken, freed = {}, {}
  for lock in pairs(changed_locks) do
    if holders[lock] then add_pair(taken, lock, holders[lock]) else freed[#freed + 1] = lock end
  end
  commit('HSET', 'locks', taken)
  commit('HDEL', 'locks', freed)
end
