-- What monitors are to be told of a run. A beat tells them, so no job waits for one. `store/pings.py` reads these.
--@include owed
local note_ping, ping_ending
do  -- A script may have only 200 local names at once.
  local function is_monitored(job)
    if not (Kinds.WHOLE_RUNS)[job.kind] or job.trigger == Trigger.ENQUEUE then return false end
    local policy = field_of(entry_for(job), Entry.POLICY) or ''
    return string.find(policy, '"ping_url"', 1, true) or string.find(policy, '"sentry_monitor"', 1, true)
  end

  function note_ping(job, status)
    if not is_monitored(job) then return end
    local took = status ~= 'start' and job.started and now - job.started or nil
    call('LPUSH', 'pings', cjson.encode({routine = job.routine, job = job.id, status = status, took = took}))
    call('LTRIM', 'pings', 0, Limit.KEEP_PINGS - 1)
  end

  -- A slot that was called off before it began is no run, and its monitor misses it.
  function ping_ending(job)
    local state = job.state
    if not job.started and (state == State.SKIPPED or state == State.CANCELLED) then return end
    note_ping(job, (state == State.SUCCEEDED or state == State.SKIPPED) and 'success' or 'fail')
  end
end
