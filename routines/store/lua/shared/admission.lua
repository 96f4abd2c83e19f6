-- What stands between a new job and the broker: overlap, its delay, and backpressure.
--@include endings
local flow_room

local function has_room()
  flow_room = flow_room or input.flow_limit - call('SCARD', P .. 'busy_flows')
  return flow_room > 0
end

local function is_throttled(job)
  return job.kind == 'flow' and not job.trigger and not job.attempt
end

-- Returns true if the caller now owns the job and must send it; other beats leave it alone meanwhile.
local function make_ready(job)
  if is_throttled(job) then
    if not has_room() then
      if job.state ~= 'deferred' then count('deferral') end
      move(job, 'deferred', now + job.deferral)
      job.deferred = true
      return false
    end
    flow_room = flow_room - 1
  end
  move(job, 'unsent', now + input.send_within)
  return true
end

-- A tick of an earlier generation will be refused, so it must not stand in the way of a later one.
local function live_holder(lane, job)
  local holder = holder_of(lane)
  while holder and not (holder.trigger or holder.attempt) and (holder.gen or math.huge) < (job.gen or 0) do
    end_job(holder, 'refused', 'the routine was rescheduled')
    holder = holder_of(lane)
  end
  return holder
end

-- Returns 'send', 'held' or 'overlap' with the job that is in the way. `patient` jobs wait their turn.
local function admit(job, overlap, delay, patient)
  local lane = overlap ~= 'allow' and lane_of(job)
  local holder = lane and live_holder(lane, job)
  -- What is in a delayed job's way may have ended by its time, unless no worker is even starting it.
  if lane and delay > 0 and not patient and not (holder and not holder.attempt and now - holder.since > delay) then
    job.overlap = overlap
  elseif lane then
    if holder and (patient or (overlap == 'buffer' and not first_in(lane))) then
      block(job, lane)
      return 'held'
    elseif holder and overlap ~= 'replace' then
      return 'overlap', holder
    end
    take_lane(job)
    if holder then end_job(holder, 'cancelled', 'replaced by job ' .. job.id) end
  end
  if delay > 0 then
    move(job, 'waiting', now + delay)
    return 'held'
  end
  return make_ready(job) and 'send' or 'held'
end
