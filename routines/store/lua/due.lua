-- A beat's look at the store: takes the jobs that are ready to send, and reads the timers that are due.
--@include admission
wakes_beats = false
local limit, to_send, job_entries, foreign = 300, {}, {}, {}
for _, id in ipairs(input.foreign) do foreign[id] = true end

-- A job that had to wait may no longer be wanted. Ends it, and returns true, if so.
local function withdraw(job)
  local entry, objection = entry_for(job)
  job_entries[job.id] = entry
  if objection then
    end_job(job, State.REFUSED, objection)
    return true
  end
  if job.attempt or (job.trigger and job.kind ~= Kind.PASS) then return false end
  local reason = pause_over(job.routine, job.agent, now) and 'paused'
    or (decode(field_of(entry, Entry.POLICY)) or {}).enabled == false and 'disabled'
    or job.agent and not job.parent and not is_active(job.agent) and 'inactive'
  if reason then end_job(job, State.SKIPPED, reason) end
  return reason
end

local function release(job)
  local overlap = job.overlap or 'allow'
  job.overlap = nil
  local verdict, holder = admit(job, overlap, 0)
  if verdict == 'send' then to_send[#to_send + 1] = job end
  if holder then end_job(job, State.SKIPPED, 'overlap with job ' .. holder.id) end
end

-- A job that is skipped after waiting was no run. The one that used up `max_runs` knows where the timer stopped.
local function settle_count(job)
  local routine = job.routine
  if job.attempt or generation_of(call('HGET', 'routines', routine)) ~= job.gen then return end
  local runs = call('HINCRBY', 'runs', routine, job.state == State.SKIPPED and -1 or 0)
  if job.state == State.SKIPPED then job.counted = nil end
  local policy = policy_of(routine)
  local is_parked = tonumber(call('ZSCORE', 'timers', routine)) == math.huge
  local slot = tonumber(job.next_slot)
  local is_wanted = slot and policy.enabled ~= false and slot <= (policy['end'] or math.huge)
  if is_parked and is_wanted and runs < (policy.max_runs or 0) then call('ZADD', 'timers', job.next_slot, routine) end
end

local function take(state, ids)
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    suspect(nil, id)
    if not job then
      call('ZREM', 'jobs:' .. state, id)
    elseif job.state ~= state then
      if not was_in[job] then call('ZREM', 'jobs:' .. state, id) end
    elseif job.kind == Kind.BEAT and foreign[job.routine] then
      -- Only a beat that declares it has its arguments. It is due again at once, behind the others.
      call('ZADD', 'jobs:' .. state, now + 20, id)
    elseif withdraw(job) then
      wake_by(now)
    elseif state == State.UNSENT then
      if job.since < now - SEND_WITHIN + 50 and not job.resent then
        job.resent = 0
        repaired('unsent job', job.routine, id)
      end
      local since = job.since
      move(job, State.UNSENT, now + SEND_WITHIN)
      job.since, to_send[#to_send + 1] = since, job
    else
      release(job)
    end
    if job and job.counted and job.state ~= state then settle_count(job) end
  end
  suspect(nil, nil)
end

if input.can_send then take(State.UNSENT, oldest('jobs:unsent', now, limit)) end
take(State.WAITING, oldest('jobs:waiting', now, limit))
local has_deferred = call('EXISTS', 'jobs:deferred') == 1
if has_deferred then
  -- A deferral ends early as soon as the workers have made room.
  local ids = has_room() and oldest('jobs:deferred', '+inf', math.min(flow_room, limit))
  take(State.DEFERRED, ids or oldest('jobs:deferred', now, limit))
end

local timers = call('ZRANGEBYSCORE', 'timers', '-inf', now, 'WITHSCORES', 'LIMIT', input.offset, input.limit)
local ids = {}
for position = 1, #timers, 2 do ids[#ids + 1] = timers[position] end

local wake = math.min(
  now + (has_deferred and 100 or 1000),
  soonest,
  first_score('timers', input.offset + #ids) or math.huge,
  first_score('jobs:waiting') or math.huge,
  input.can_send and first_score('jobs:unsent') or math.huge
)
return {
  now = now,
  wake = wake,
  timers = timers,
  entries = bulk('HMGET', 'routines', ids),
  jobs = to_send,
  job_entries = job_entries,
}
