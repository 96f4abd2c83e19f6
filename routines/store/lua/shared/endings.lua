-- The one way for a job to end, with all that follows from it.
--@include locks streaks passes
local function policy_of(routine)
  local entry = call('HGET', P .. 'routines', routine) or ''
  return decode(string.match(entry, '^[^\t]*\t[^\t]*\t[^\t]*\t([^\t]*)')) or {}
end

local function track_streaks(job)
  local routine, state = job.routine, job.state
  if state == 'rejected' then
    extend_streak('rejected', routine, job.reason)
  elseif state == 'succeeded' or state == 'partial' then
    clear_streak('failed', routine)
    clear_streak('rejected', routine)
    if job.empty then
      extend_streak('empty', routine, 'no items')
    elseif job.kind == 'flow' then
      clear_streak('empty', routine)
    end
  elseif state == 'failed' or (state == 'lost' and job.started) then
    clear_streak('rejected', routine)
    local length = extend_streak('failed', routine, job.error or job.reason or state)
    local limit = tonumber(policy_of(routine).pause_after)
    if limit and length > 0 and length % limit == 0 and not pause_over(routine, nil, now) then
      local note = 'paused after ' .. length .. ' failures in a row'
      call('HSET', P .. 'pauses', 'r:' .. routine, cjson.encode({since = now, note = note, by = 'routines'}))
      emit('auto_pause', routine, note)
    end
  end
end

local end_job

local function settle_parent(parent)
  if parent.state ~= 'fanned' or parent.open > 0 then return end
  local tally = parent.children
  local good, skipped, bad = tally.succeeded or 0, tally.skipped or 0, 0
  for _, children in pairs(tally) do bad = bad + children end
  bad = bad - good - skipped
  if bad > 0 then
    end_job(parent, good > 0 and 'partial' or 'failed', bad .. ' of ' .. (good + bad) .. ' agents did not succeed')
  elseif good > 0 then
    end_job(parent, 'succeeded')
  else
    end_job(parent, 'skipped', 'every agent was skipped')
  end
end

function end_job(job, state, reason, pass_delay)
  move(job, state)
  job.reason = reason
  if state ~= 'lost' then job.token = nil end
  if job.saved then call('HDEL', P .. 'progress', job.id) end
  job.saved = nil
  count('job:' .. state)
  leave_line(job)
  free_seat(job)
  free_lane(job)
  if job.parent then
    local parent = job_by(job.parent)
    if parent then
      touch(parent)
      parent.open, parent.children[state] = parent.open - 1, (parent.children[state] or 0) + 1
      settle_parent(parent)
    end
  elseif job.kind == 'pass' then
    next_pass(string.sub(job.routine, #'backlog:' + 1), pass_delay)
  else
    track_streaks(job)
  end
end

-- Takes a job off its worker without ending it.
local function requeue(job, state, score)
  move(job, state, score)
  job.token, job.unknown_since = nil, nil
  free_seat(job)
end
