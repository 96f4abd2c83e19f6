-- A beat's look at the store: admits the jobs whose time or turn has come, and reads the timers that are due.
--@include serving
wakes_beats = false
local foreign = {}
for _, id in ipairs(input.foreign) do foreign[id] = true end

-- Only a beat that declares an entry of `beat_schedule` has its arguments.
local function is_own(job)
  return not (job.kind == Kind.BEAT and foreign[job.routine])
end
caller_sends = input.can_send and is_own

local MOST_TAKEN, MOST_TASKS = 300, 20

local function take(state, index, most)
  local ids, found = oldest(index, now, most), {}
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and index_of(job) == index then
      found[#found + 1] = job
    elseif not (job and was_in[job]) then
      call('ZREM', index, id)
    end
  end
  table.sort(found, function(one, other) return (tonumber(one.slot) or 0) < (tonumber(other.slot) or 0) end)
  for _, job in ipairs(found) do
    suspect(nil, job.id)
    if job.state == State.UNSENT and not is_own(job) then
      call('ZADD', 'jobs:unsent', now + 20, job.id)  -- It is due again at once, behind the others.
    elseif job.state == state then
      if state == State.UNSENT and job.since < now - SEND_WITHIN + 50 and not job.resent then
        job.resent = 0
        repaired('unsent job', job.routine, job.id)
      end
      job.due = nil
      advance(job)
    end
  end
  suspect(nil, nil)
  return #found
end

-- Each task's jobs for later have an index of their own, so that a million of one hold up nothing else.
local function take_later()
  local routines = oldest('later', now, MOST_TASKS)
  for _, routine in ipairs(routines) do
    local index = 'jobs:waiting:' .. routine
    local taken = take(State.WAITING, index, math.floor(MOST_TAKEN / #routines))
    local slot = first_score(index, taken)  -- They leave it only as the script closes.
    wake_by(now)
    if slot then call('ZADD', 'later', math.max(slot, now), routine) else call('ZREM', 'later', routine) end
  end
end

if input.can_send then take(State.UNSENT, 'jobs:unsent', MOST_TAKEN) end
take(State.WAITING, 'jobs:waiting', MOST_TAKEN)
take_later()
if input.can_send then serve_what_is_due() end
save_plans()

local ready, entries = ready_jobs(), {}
for _, job in ipairs(let_go) do entries[job.routine] = entries[job.routine] or entry_for(job) end

local timers = call('ZRANGEBYSCORE', 'timers', '-inf', now, 'WITHSCORES', 'LIMIT', input.offset, input.limit)
local ids = {}
for position = 1, #timers, 2 do ids[#ids + 1] = timers[position] end

local wake = math.min(
  now + 1000,
  soonest,
  first_score('timers', input.offset + #ids) or math.huge,
  first_score('jobs:waiting') or math.huge,
  first_score('later') or math.huge,
  input.can_send and first_score('jobs:unsent') or math.huge,
  input.can_send and first_score('resources') or math.huge
)
return {
  now = now, epoch = call('HGET', 'meta', 'epoch'), wake = wake, timers = timers, entries = bulk('HMGET', 'routines', ids),
  jobs = ready, job_entries = entries,
}
