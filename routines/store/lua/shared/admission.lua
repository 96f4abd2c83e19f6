-- What stands between a new job and the broker: overlap, its delay, and its share's window.
--@include endings owed window_size
local SEND_WITHIN = math.floor(settings.lease / 2)

local function is_scheduled_flow(job)
  return job.kind == Kind.FLOW and not job.trigger and not job.attempt and not job.saved
end

local function is_manual(job)
  return job.trigger == Trigger.MANUAL and not job.parent
end

local function takes_turns(job)
  if not job.share then return false end
  local facts = read_share(job.share)
  return facts.is_limited or is_scheduled_flow(job) or (facts.is_owned and not is_manual(job))
end

-- Only a beat knows the limits, so a limited job always waits for one.
local function has_room(share)
  local window = window_of(share)
  if not window.size then
    local is_closed = read_share(share).is_limited or call('EXISTS', waiting_key(share)) == 1
    window.size = is_closed and 0 or window_size(share)
  end
  return window.level < window.size
end

-- The caller now owns the job and must send it; other beats leave it alone meanwhile.
local function enter_window(job)
  move(job, State.UNSENT, now + SEND_WITHIN)
  set_in_window(job, true)
end

local function list_share(share, moment)
  if call('ZADD', 'shares', 'NX', moment, share) == 1 then wake_by(moment) else look_by('shares', share, moment) end
end

local function place_in_share(job)
  call('ZADD', waiting_key(job.share), is_manual(job) and 0 or digits(job.slot), job.id)
end

-- A scheduled flow's job is deferred if its share has too many ahead of it.
local function wait_in_share(job, look_at)
  local window = window_of(job.share)
  local is_deferred = job.state == State.DEFERRED or job.state ~= State.BLOCKED and is_scheduled_flow(job)
    and window.level + call('ZCARD', waiting_key(job.share)) >= settings.flow_limit
  if is_deferred then
    if not job.deferred then count('deferral') end
    move(job, State.DEFERRED, now + job.deferral)
    job.deferred = true
  elseif job.state ~= State.BLOCKED then
    move(job, State.BLOCKED)
  end
  touch(job)
  job.line, window.size = IN_SHARE, 0
  place_in_share(job)
  list_share(job.share, look_at)
end

-- Returns true if the caller must send the job.
local function make_ready(job)
  if job.in_window or not takes_turns(job) then
    move(job, State.UNSENT, now + SEND_WITHIN)
    return true
  end
  if job.permits then release_permits(job) end  -- Those of an attempt whose worker died.
  local may_go = has_room(job.share)
  if may_go then enter_window(job) else wait_in_share(job, now) end
  return may_go
end

-- A job that will be refused must not stand in the way of a later one.
local function live_holder(lock)
  while true do
    local holder = holder_of(lock)
    local objection = holder and holder.state ~= State.RUNNING and not holder.stopping and select(2, entry_for(holder))
    if not objection then return holder end
    end_job(holder, State.REFUSED, objection)
  end
end

-- Applies overlap and delay. Returns whether the job is free to go, and any job for which it is to be skipped.
-- A `serial` job waits for earlier runs instead.
local function clear(job, overlap, delay, serial)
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
      return false
    elseif holder and overlap ~= 'replace' then
      return false, holder
    end
    take_lock(job)
    if holder then
      touch(holder)
      holder.lane = nil
    end
    if holder and not holder.stopping then end_job(holder, State.CANCELLED, 'replaced by job ' .. job.id) end
  end
  if delay > 0 then
    move(job, State.WAITING, now + delay)
    return false
  end
  return true
end

-- Returns whether the caller must send the job, and any job for which it is to be skipped.
local function admit(job, overlap, delay, serial)
  local is_free, holder = clear(job, overlap, delay, serial)
  return is_free and make_ready(job), holder
end
