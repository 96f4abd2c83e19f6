-- A job that had to wait may no longer be wanted.
--@include endings owed zones
-- A job that is skipped after waiting was no run. The one that used up `max_runs` knows where the timer stopped.
local function settle_count(job)
  local routine = job.routine
  if not job.counted or job.attempt or generation_of(call('HGET', 'routines', routine)) ~= job.gen then return end
  if job.zones then
    if job.state ~= State.SKIPPED then return end
    job.counted = nil
    count_runs(routine, job.zones, -1, 0)
    return look_again(routine, call('HGET', 'routines', routine))
  end
  local runs = call('HINCRBY', 'runs', routine, job.state == State.SKIPPED and -1 or 0)
  if job.state == State.SKIPPED then job.counted = nil end
  local policy = policy_of(routine)
  local is_parked = tonumber(call('ZSCORE', 'timers', routine)) == math.huge
  local slot = tonumber(job.next_slot)
  local is_wanted = slot and policy.enabled ~= false and slot <= (policy['end'] or math.huge)
  if is_parked and is_wanted and runs < (policy.max_runs or 0) then call('ZADD', 'timers', job.next_slot, routine) end
end

-- Ends the job, and returns true, if so.
local function withdraw(job)
  local entry, objection = entry_for(job)
  local is_unstarted_slot = not job.attempt and not job.saved and (not job.trigger or job.kind == Kind.PASS)
  local reason = objection or is_unstarted_slot and (
    pause_over(job.routine, job.agent, now) and 'paused'
    or is_disabled(entry) and 'disabled'
    or job.agent and not job.parent and not is_active(job.agent) and 'inactive'
  )
  if not reason then return false end
  end_job(job, objection and State.REFUSED or State.SKIPPED, reason)
  settle_count(job)
  return true
end
