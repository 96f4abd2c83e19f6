-- An overlap lock is held by one unfinished or stopping job at a time; others are blocked by it, and go oldest slot first.
-- The holder's record is the truth, so a lock whose holder has ended or vanished is free.
--@include jobs pauses
local holders, taken = {}, {}
local any_blocked

local function load_locks(locks)
  local ids = {}
  for position, id in ipairs(bulk('HMGET', 'lanes', locks)) do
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
  return job and (UNFINISHED[job.state] and job.state ~= State.FANNED or job.stopping) and job
end

local function set_holder(lock, id)
  holders[lock], taken[lock] = id, true
end

local function take_lock(job)
  job.lane = true
  set_holder(lock_of(job), job.id)
end

local function blocked_member(blocker, job)
  return blocker .. '\n' .. digits(job.slot) .. job.id
end

local function list_blocked(job, blocker)
  call('ZADD', 'lines', 0, blocked_member(blocker, job))
  any_blocked = true
end

local function block(job, blocker)
  move(job, State.BLOCKED)
  job.line = blocker
  list_blocked(job, blocker)
end

local function unlist_blocked(job)
  if job.line and job.line ~= IN_SHARE then call('ZREM', 'lines', blocked_member(job.line, job)) end
  job.line = nil
end

local function first_blocked(blocker)
  if any_blocked == nil then any_blocked = call('EXISTS', 'lines') == 1 end
  while any_blocked do
    local place = call('ZRANGEBYLEX', 'lines', '[' .. blocker .. '\n', '(' .. blocker .. '\v', 'LIMIT', 0, 1)[1]
    if not place then return nil end
    local job = job_by(string.sub(place, #blocker + 15))
    if job and job.state == State.BLOCKED then return job end
    call('ZREM', 'lines', place)
  end
end

local function unblock(job)
  if not job then return end
  if job.line == lock_of(job) then take_lock(job) end
  unlist_blocked(job)
  move(job, State.UNSENT)
end

local function free_lock(job)
  if not job.lane then return end
  job.lane = nil
  local lock = lock_of(job)
  if holders[lock] == nil then holders[lock] = call('HGET', 'lanes', lock) end
  if holders[lock] == job.id then
    set_holder(lock, false)
    unblock(first_blocked(lock))
  end
end

closers[#closers + 1] = function()
  local held, freed = {}, {}
  for lock in pairs(taken) do
    if holders[lock] then
      add_pair(held, lock, holders[lock])
    else
      freed[#freed + 1] = lock
    end
  end
  commit('HSET', 'lanes', held)
  commit('HDEL', 'lanes', freed)
end
