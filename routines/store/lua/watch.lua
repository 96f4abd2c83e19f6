-- The watchdog's round over jobs and backlogs. Each part looks at a bounded number of the oldest.
--@include admission heartbeat resending
local function each(state, latest, limit, act)
  local ids = oldest('jobs:' .. state, latest, limit)
  load_jobs(ids)
  for _, id in ipairs(ids) do
    suspect(nil, id)
    if jobs[id] and jobs[id].state == state then
      act(jobs[id])
    elseif not (jobs[id] and was_in[jobs[id]]) then
      call('ZREM', 'jobs:' .. state, id)
    end
  end
  suspect(nil, nil)
end

-- Returns the end of the lease of a job's pack, unless that has run out too.
local function lease_of_pack(job)
  local lease = job.pack and tonumber(call('ZSCORE', 'packs', job.pack))
  return lease and lease > now and lease
end

local function expire_lease(job)
  local packs_lease = lease_of_pack(job)
  if packs_lease then return call('ZADD', 'jobs:running', packs_lease, job.id) end
  repaired('expired lease', job.routine, job.id)
  touch(job)
  job.error = 'the worker stopped, or was killed at the time limit'
  note_attempt(job, State.LOST, job.error)
  local attempts = job.kind == Kind.PASS and 1 or tonumber(policy_of(job.routine).attempts) or Default.ATTEMPTS
  local obstacle = why_not_sent_again(job)
  if job.pack then  -- Any of the pack may have killed the worker, so each now goes alone, and none is charged.
    job.pack, job.alone = nil, true
    uncharge(job)
    requeue(job, State.UNSENT)
  elseif obstacle then
    end_job(job, State.LOST, 'its lease ran out, and ' .. obstacle)
  elseif job.attempt - (job.excused or 0) >= attempts then
    end_job(job, State.FAILED, 'its lease ran out on the last attempt')
  elseif is_plain(job) then  -- The broker may return the message itself. If not, it is a lost message.
    call('SADD', 'queues', job.queue)
    requeue(job, State.QUEUED, now - settings.lease)
  else
    requeue(job, State.UNSENT)
  end
end

-- 0.1.0 held jobs back for an agent's limit or for backpressure, and let them go when there was room.
local function join_share(job)
  unlist_blocked(job)
  job.share = share_of((job.queue or '') .. '\t\t\t1', job.agent)
  move(job, State.UNSENT)
end

local function recheck_blocked(job)
  call('ZADD', 'jobs:blocked', now, job.id)
  local lock = job.line
  if lock == IN_SHARE and job.share then
    place_in_share(job)
    list_share(job.share, now + settings.lease)
  elseif lock ~= lock_of(job) then
    join_share(job)
  else
    list_blocked(job, lock)
    if not holder_of(lock) and first_blocked(lock) == job then
      repaired('stuck line', job.routine, job.id)
      unblock(job)
    end
  end
end

local function has_waiting_children(parent)
  for share in pairs(parent.pending and parent.shares or {}) do
    if call('EXISTS', waiting_key(share)) == 1 then
      list_share(share, now + settings.lease)
      return true
    end
  end
end

-- Looks through a page of the children each round, and stops at one that is unfinished.
local function recheck_parent(parent)
  local prefix = 'p:' .. parent.id .. '\t'
  local from, to = '(' .. (parent.checked or prefix), '(p:' .. parent.id .. '\n'
  local places = call('ZRANGEBYLEX', 'history', from, to, 'LIMIT', 0, 200)
  touch(parent)
  scores[parent] = now
  if has_waiting_children(parent) then return end
  for _, place in ipairs(places) do
    local child = job_by(string.match(place, '[^\t]*$'))
    if child and UNFINISHED[child.state] then return end
    parent.checked = place
  end
  if #places == 200 then
    scores[parent] = 0
  elseif parent.state == State.FANNED then
    repaired('unsettled parent', parent.routine, parent.id)
    if parent.open > 0 then parent.children.lost = (parent.children.lost or 0) + parent.open end
    parent.open, parent.pending = 0, nil
    settle_parent(parent)
  end
end

-- Asked here, because an outage may have come between the beat's heartbeat and this round.
if note_heartbeat() then
  each(State.RUNNING, now, 200, expire_lease)
  call('ZREMRANGEBYSCORE', 'packs', '-inf', now - settings.lease)
  for _, id in ipairs(oldest('stopping', now, 200)) do
    local job = job_by(id)
    local packs_lease = job and lease_of_pack(job)
    if packs_lease then
      call('ZADD', 'stopping', packs_lease, id)
    elseif job then
      note_stopped(job)
    else
      call('ZREM', 'stopping', id)
      call('ZREM', 'terminating', id)
    end
  end
end
each(State.BLOCKED, now - settings.lease / 2, 100, recheck_blocked)
each(State.DEFERRED, '+inf', 100, function(job) if not job.share then join_share(job) end end)
each(State.FANNED, now - settings.lease / 2, 5, recheck_parent)

for name, attempts in pairs(input.backlogs) do call('HSETNX', 'backlogs', name, attempts) end
local unindexed = {}
for _, name in ipairs(call('HKEYS', 'backlogs')) do
  local job = next_pass(name)
  if job then repaired('backlog without a pass', job.routine, job.id) end
  local function size(command, part) return call(command, backlog_key(name, part)) end
  if size('HLEN', 'items') > size('ZCARD', 'ready') + size('SCARD', 'leased') + size('ZCARD', 'dead') then
    unindexed[#unindexed + 1] = name
  end
end

-- Sizes that must agree. A difference starts a sweep, which finds the place.
local queues, indexed = {}, 0
for _, queue in ipairs(call('SMEMBERS', 'queues')) do
  indexed = indexed + call('ZCARD', 'jobs:queued:' .. queue)
  queues[queue] = first_score('jobs:queued:' .. queue)
  -- Tenants may each have a queue, and only those with jobs are worth a look each round.
  if not queues[queue] then call('SREM', 'queues', queue) end
end
for state in pairs(UNFINISHED) do indexed = indexed + call('ZCARD', 'jobs:' .. state) end
for _, state in ipairs(States.ENDED) do indexed = indexed + call('ZCARD', 'jobs:' .. state) end
local routines, targeted = call('HLEN', 'routines'), 0
for _, users in ipairs(call('HVALS', 'targets')) do targeted = targeted + users end

local has_pauses = call('EXISTS', 'pauses') == 1
if has_pauses then call('HSETNX', 'meta', 'has_pauses', 1) end  -- See drop_field.
local lost_pauses = not has_pauses and call('HDEL', 'meta', 'has_pauses') == 1
return {
  queues = queues,
  unindexed_backlogs = unindexed,
  job_gap = call('HLEN', 'jobs') - indexed,
  timer_gap = routines - call('ZCARD', 'timers'),
  target_gap = routines - targeted,
  lost_pauses = lost_pauses,
  flow_gap = call('HLEN', 'flows') - call('ZLEXCOUNT', 'index', '[f:', '(f;'),
  agent_gap = call('HLEN', 'agents') - call('ZLEXCOUNT', 'index', '[a:', '(a;'),
}
