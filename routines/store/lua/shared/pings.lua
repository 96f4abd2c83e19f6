-- What monitors are to be told of a run. A beat tells them, so no job waits for one. `store/pings.py` reads these.
--@include jobs owed
local note_ping, ping_ending, ping_about
do
  local function is_monitored(entry)
    local policy = field_of(entry, Entry.POLICY) or ''
    return string.find(policy, '"ping_url"', 1, true) or string.find(policy, '"sentry_monitor"', 1, true)
  end

  local function push_ping(ping)
    call('LPUSH', 'pings', cjson.encode(ping))
    call('LTRIM', 'pings', 0, Limit.KEEP_PINGS - 1)
  end

  function note_ping(job, status)
    if not (Kinds.WHOLE_RUNS)[job.kind] or job.trigger == Trigger.ENQUEUE or not is_monitored(entry_for(job)) then return end
    -- A later slot's success must not clear the alarm of one that is overdue.
    if status == 'success' and call('HEXISTS', 'overdue', job.routine) == 1 then status = 'fail' end
    local took = status ~= 'start' and job.started and now - job.started or nil
    push_ping({routine = job.routine, job = job.id, status = status, took = took})
  end

  -- For news that is no run's.
  function ping_about(routine, status)
    if not is_monitored(call('HGET', 'routines', routine)) then return end
    push_ping({routine = routine, job = as_job_id(routine .. status .. digits(now)), status = status})
  end

  -- A tenant that is paused or has left is no reason for an alarm, unless the routine has a deadline.
  local function has_only_skips(job)
    if job.state ~= State.PARTIAL or job.open ~= 0 or job.overlapped then return false end
    for state in pairs(job.children) do
      if state ~= State.SUCCEEDED and state ~= State.SKIPPED then return false end
    end
    return true
  end

  -- A slot that was called off before it began is no run, and its monitor misses it.
  function ping_ending(job)
    local state = job.state
    if not job.started and (state == State.SKIPPED or state == State.CANCELLED) then return end
    note_ping(job, (state == State.SUCCEEDED or state == State.SKIPPED or has_only_skips(job)) and 'success' or 'fail')
  end
end
