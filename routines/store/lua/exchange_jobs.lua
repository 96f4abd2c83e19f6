-- A pack's one round trip: records the attempts that have ended, renews those that run, and starts more.
--@include starting finishing pulling
local message, started, entries, superseded = input.message, {}, {}, {}
local ended, locks = column(input.outcomes, 'id'), {}
load_jobs(ended)
for _, id in ipairs(ended) do
  suspect(nil, id)
  if jobs[id] and held(jobs[id], 'overlap') then locks[#locks + 1] = lock_of(jobs[id]) end
end
load_locks(locks)
for _, id in ipairs(input.begun) do
  if held_job(id, message.token) then limits_gate.start(jobs[id]) end
end
for _, outcome in ipairs(input.outcomes) do
  suspect(nil, outcome.id)
  finish_job(outcome, message.token)
end

load_jobs(column(input.running, 1))
for _, row in ipairs(input.running) do
  local id, progress = unpack(row)
  local job = held_job(id, message.token)
  if job then
    commit('ZADD', 'jobs:running', {now + settings.lease, id})
    if progress then
      touch(job)
      job.progress = progress
    end
  else
    superseded[#superseded + 1] = id
    call('ZADD', 'stopping', 'XX', now + settings.lease, id)
  end
end

-- To kill the process now would harm jobs that are getting on.
if input.is_turning and #superseded < #input.running then
  for _, id in ipairs(superseded) do call('ZADD', 'terminating', 'XX', now + Limit.PACK_GRACE, id) end
end

local ids, others = input.start, {time = input.others}
if input.pull then
  suspect(nil, nil)
  ids, others = column(pull(input.pull, message.token), 'id'), nil
  -- A job that came alone now has company, and is no longer to blame if the process dies.
  local first = #ids > 0 and held_job(message.pack, message.token)
  if first and not first.pack then
    touch(first)
    first.pack = message.pack
  end
end
-- The worker's heartbeat knows only the jobs that the message names. Through this it keeps the others too.
if #ids > 0 then commit('ZADD', 'packs', {now + settings.lease, message.pack}) end
load_jobs(ids)
for _, id in ipairs(ids) do
  suspect(nil, id)
  local start = start_job(id, message, others)
  if start then
    entries[start.job.routine], start.entry = start.entry, nil
    started[#started + 1] = start
  end
end
return {started = started, entries = entries, superseded = superseded}
