-- What stands between a new job and the broker: overlap, its delay, and backpressure.
--@include endings owed
local SEND_WITHIN = math.floor(settings.lease / 2)
local flow_room

local function has_room()
  flow_room = flow_room or settings.flow_limit - call('SCARD', 'busy_flows')
  return flow_room > 0
end

local function is_throttled(job)
  return job.kind == Kind.FLOW and not job.trigger and not job.attempt
end

-- Returns true if the caller now owns the job and must send it; other beats leave it alone meanwhile.
local function make_ready(job)
  if is_throttled(job) then
    if not has_room() then
      if job.state ~= State.DEFERRED then count('deferral') end
      move(job, State.DEFERRED, now + job.deferral)
      job.deferred = true
      return false
    end
    flow_room = flow_room - 1
  end
  move(job, State.UNSENT, now + SEND_WITHIN)
  return true
end

-- A job that will be refused must not stand in the way of a later one.
local function live_holder(lock)
  while true do
    local holder = holder_of(lock)
    local objection = holder and holder.state ~= State.RUNNING and select(2, entry_for(holder))
    if not objection then return holder end
    end_job(holder, State.REFUSED, objection)
  end
end

-- Returns 'send', 'held' or 'overlap' with the job that is in the way. `serial` jobs wait their turn.
local function admit(job, overlap, delay, serial)
  local lock = overlap ~= 'allow' and lock_of(job)
  local holder = lock and live_holder(lock)
  -- What is in a delayed job's way may have ended by its time, unless no worker is even starting it.
  if lock and delay > 0 and not serial and not (holder and not holder.attempt and now - holder.since > delay) then
    job.overlap = overlap
  elseif lock then
    -- A run that an earlier recurrence still owes does not cost the present one its slot.
    local buffers = overlap == 'buffer' or (overlap == 'skip' and holder and not holder.attempt and holder.gen ~= job.gen)
    if holder and (serial or (buffers and not first_blocked(lock))) then
      block(job, lock)
      return 'held'
    elseif holder and overlap ~= 'replace' then
      return 'overlap', holder
    end
    take_lock(job)
    if holder then end_job(holder, State.CANCELLED, 'replaced by job ' .. job.id) end
  end
  if delay > 0 then
    move(job, State.WAITING, now + delay)
    return 'held'
  end
  return make_ready(job) and 'send' or 'held'
end
