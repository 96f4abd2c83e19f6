-- The watchdog's round over jobs and backlogs. Each part looks at a bounded number of the oldest.
--@include endings heartbeat resending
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

local companies = {}

-- Returns how many jobs its pack was running.
local function company_of(job)
  local running = companies[job.pack] or tonumber(call('HGET', 'busy:' .. (held(job, 'turn') or job).queue, job.pack))
  companies[job.pack] = running or 1
  return math.min(companies[job.pack], pack_size_of(job))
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
  if job.pack then  -- Any of the pack may have killed the worker. None is charged, and halving finds the one.
    job.pack_limit = math.max(math.floor(company_of(job) / 2), 1)
    uncharge(job)
    take_back(job, now)
  elseif obstacle then
    end_job(job, State.LOST, 'its lease ran out, and ' .. obstacle)
  elseif job.attempt - (job.free_attempts or 0) >= attempts then
    end_job(job, State.FAILED, 'its lease ran out on the last attempt')
  elseif is_plain(job) then  -- The broker may return the message itself. If not, it is a lost message.
    leave_to_celery(job, now - settings.lease)
  else
    take_back(job, now)
  end
end

local function has_agents_left(parent)
  local names = call('HRANDFIELD', 'agent_lists:' .. parent.id, 10)
  for _, name in ipairs(names) do add_resource(list_resource(parent.id, name)) end
  return names[1] ~= nil
end

-- Looks through a page of the children each round, and stops at one that is unfinished.
local function recheck_parent(parent)
  local prefix = 'p:' .. parent.id .. '\t'
  local from, to = '(' .. (parent.checked or prefix), '(p:' .. parent.id .. '\n'
  local places = call('ZRANGEBYLEX', 'history', from, to, 'LIMIT', 0, 200)
  touch(parent)
  scores[parent] = now
  if has_agents_left(parent) then return end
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
    parent.open, parent.unmade, parent.paused = 0, nil, nil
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
local routines, targeted = call('HLEN', 'routines'), 0
for _, users in ipairs(call('HVALS', 'targets')) do targeted = targeted + users end

local has_pauses = call('EXISTS', 'pauses') == 1
if has_pauses then call('HSETNX', 'meta', 'has_pauses', 1) end  -- See drop_field.
local lost_pauses = not has_pauses and call('HDEL', 'meta', 'has_pauses') == 1
return {
  unindexed_backlogs = unindexed,
  timer_gap = routines - call('ZCARD', 'timers'),
  target_gap = routines - targeted,
  lost_pauses = lost_pauses,
  flow_gap = call('HLEN', 'flows') - call('ZLEXCOUNT', 'index', '[f:', '(f;'),
  agent_gap = call('HLEN', 'agents') - call('ZLEXCOUNT', 'index', '[a:', '(a;'),
}
