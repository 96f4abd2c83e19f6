-- A beat's look at the store: takes the jobs that are ready to send, and reads the timers that are due.
--@include shares
wakes_beats = false
local limit, to_send, foreign = 300, {}, {}
for _, id in ipairs(input.foreign) do foreign[id] = true end

local function release(job)
  local overlap = job.overlap or 'allow'
  job.overlap = nil
  local must_send, holder = admit(job, overlap, 0)
  if must_send then to_send[#to_send + 1] = job end
  if holder then end_job(job, State.SKIPPED, 'overlap with job ' .. holder.id) end
  settle_count(job)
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
      if make_ready(job) then job.since, to_send[#to_send + 1] = since, job end
    else
      release(job)
    end
  end
  suspect(nil, nil)
end

if input.can_send then take(State.UNSENT, oldest('jobs:unsent', now, limit)) end
take(State.WAITING, oldest('jobs:waiting', now, limit))
take(State.DEFERRED, oldest('jobs:deferred', now, limit))
local refilled = input.can_send and refill_shares(input.limits) or {}
for _, job in ipairs(refilled) do to_send[#to_send + 1] = job end

local entries_sent = {}
for _, job in ipairs(to_send) do entries_sent[job.routine] = entries_sent[job.routine] or entry_for(job) end

local timers = call('ZRANGEBYSCORE', 'timers', '-inf', now, 'WITHSCORES', 'LIMIT', input.offset, input.limit)
local ids = {}
for position = 1, #timers, 2 do ids[#ids + 1] = timers[position] end

local next_due = math.min(first_score('timers', input.offset + #ids) or math.huge, first_score('jobs:waiting') or math.huge)

-- A turn for every job or two that start would cost a fifth of the workers' speed, so the beat rests while
-- their queues last. But a permit that is free is a job that does not run.
local function rest()
  local SHORTEST, LONGEST, FEW = 20, 100, 100
  if #refilled == 0 or #ids > 0 or call('EXISTS', 'limits') == 1 then return 0 end
  local length, started = LONGEST, {}
  for _, job in ipairs(refilled) do
    local queue = read_share(job.share).queue
    started[queue] = (started[queue] or 0) + 1  -- Each takes the place of one that has started since the last turn.
  end
  for queue, amount in pairs(started) do
    length = math.min(length, math.floor(call('ZCARD', 'jobs:queued:' .. queue) * input.elapsed / amount / 2))
  end
  if length < SHORTEST then length = #refilled < FEW and SHORTEST or 0 end
  return math.max(math.min(length, next_due - now), 0)
end

local wake = math.min(
  now + 1000,
  soonest,
  next_due,
  input.can_send and first_score('jobs:unsent') or math.huge,
  input.can_send and first_score('shares') or math.huge,
  input.can_send and first_score('limits') or math.huge
)
return {
  now = now,
  wake = wake,
  rest = rest(),
  timers = timers,
  entries = bulk('HMGET', 'routines', ids),
  jobs = to_send,
  job_entries = entries_sent,
}
