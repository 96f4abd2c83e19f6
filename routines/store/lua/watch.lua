-- The watchdog's round over jobs and backlogs. Each part looks at a bounded number of the oldest.
--@include endings heartbeat
local function each(state, latest, limit, act)
  local ids = oldest('jobs:' .. state, latest, limit)
  load_jobs(ids)
  for _, id in ipairs(ids) do
    if jobs[id] and jobs[id].state == state then
      act(jobs[id])
    elseif not (jobs[id] and was_in[jobs[id]]) then
      call('ZREM', P .. 'jobs:' .. state, id)
    end
  end
end

local function expire_lease(job)
  repaired('expired lease', job.routine, job.id)
  touch(job)
  job.error = 'the worker stopped, or was killed at the time limit'
  local attempts = job.kind == 'pass' and 1 or tonumber(policy_of(job.routine).attempts) or input.attempts
  if is_plain(job) and not job.acks_late then
    end_job(job, 'lost', 'its lease ran out, and the task is not acks_late')
  elseif job.attempt - (job.retries or 0) < attempts then
    requeue(job, 'unsent')
  else
    end_job(job, 'failed', 'its lease ran out on the last attempt')
  end
end

local function recheck_blocked(job)
  local line = job.line
  local is_free
  if line == lane_of(job) then
    is_free = not holder_of(line)
  else
    is_free = seats_taken(job.agent) < (input.agent_limit or math.huge)
  end
  call('ZADD', P .. 'jobs:blocked', now, job.id)
  call('ZADD', P .. 'lines', 0, place_in(line, job))
  if is_free and first_in(line) == job then
    if line == lane_of(job) then repaired('stuck line', job.routine, job.id) end
    unblock(job)
  end
end

-- Looks through a page of the children each round, and stops at one that is unfinished.
local function recheck_parent(parent)
  local prefix = 'p:' .. parent.id .. '\t'
  local from, to = '(' .. (parent.checked or prefix), '(p:' .. parent.id .. '\n'
  local places = call('ZRANGEBYLEX', P .. 'history', from, to, 'LIMIT', 0, 200)
  touch(parent)
  scores[parent] = now
  for _, place in ipairs(places) do
    local child = job_by(string.match(place, '[^\t]*$'))
    if child and UNFINISHED[child.state] then return end
    parent.checked = place
  end
  if #places == 200 then
    scores[parent] = 0
  elseif parent.state == 'fanned' then
    repaired('unsettled parent', parent.routine, parent.id)
    if parent.open > 0 then parent.children.lost = (parent.children.lost or 0) + parent.open end
    parent.open = 0
    settle_parent(parent)
  end
end

-- Asked here, because an outage may have come between the beat's heartbeat and this round.
if note_heartbeat() then each('running', now, 200, expire_lease) end
each('blocked', now - input.lease / 2, 100, recheck_blocked)
each('fanned', now - input.lease / 2, 5, recheck_parent)

for _, id in ipairs(call('SRANDMEMBER', P .. 'busy_flows', 20)) do
  local job = job_by(id)
  if not (job and BUSY[job.state]) then call('SREM', P .. 'busy_flows', id) end
end

for name, attempts in pairs(input.backlogs) do call('HSETNX', P .. 'backlogs', name, attempts) end
local unindexed = {}
for _, name in ipairs(call('HKEYS', P .. 'backlogs')) do
  local job = next_pass(name)
  if job then repaired('backlog without a pass', job.routine, job.id) end
  local function size(command, part) return call(command, P .. backlog_key(name, part)) end
  if size('HLEN', 'items') > size('ZCARD', 'ready') + size('SCARD', 'leased') + size('ZCARD', 'dead') then
    unindexed[#unindexed + 1] = name
  end
end

-- Sizes that must agree. A difference starts a sweep, which finds the place.
local queues, indexed = {}, 0
for _, queue in ipairs(call('SMEMBERS', P .. 'queues')) do
  indexed = indexed + call('ZCARD', P .. 'jobs:queued:' .. queue)
  queues[queue] = first_score('jobs:queued:' .. queue)
  -- Tenants may each have a queue, and only those with jobs are worth a look each round.
  if not queues[queue] then call('SREM', P .. 'queues', queue) end
end
for _, state in ipairs(input.states) do indexed = indexed + call('ZCARD', P .. 'jobs:' .. state) end
local routines, targeted = call('HLEN', P .. 'routines'), 0
for _, users in ipairs(call('HVALS', P .. 'targets')) do targeted = targeted + users end

local has_pauses = call('EXISTS', P .. 'pauses') == 1
if has_pauses then call('HSETNX', P .. 'meta', 'has_pauses', 1) end  -- See drop_field.
local lost_pauses = not has_pauses and call('HDEL', P .. 'meta', 'has_pauses') == 1
return {
  queues = queues,
  unindexed_backlogs = unindexed,
  job_gap = call('HLEN', P .. 'jobs') - indexed,
  timer_gap = routines - call('ZCARD', P .. 'timers'),
  target_gap = routines - targeted,
  lost_pauses = lost_pauses,
  flow_gap = call('HLEN', P .. 'flows') - call('ZLEXCOUNT', P .. 'index', '[f:', '(f;'),
  agent_gap = call('HLEN', P .. 'agents') - call('ZLEXCOUNT', P .. 'index', '[a:', '(a;'),
  has_code = call('HEXISTS', P .. 'routines', 'system-routines.retention') == 1,
}
