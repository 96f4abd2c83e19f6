-- Job records, as `model/stored_job.py` declares them. Changes are made in memory,
-- and written with their indexes in bulk as the script closes.
--@include enqueued
local TRANSITIONS, UNFINISHED, PLAIN = States.TRANSITIONS, States.UNFINISHED, Kinds.PLAIN
local jobs, changed, was_in, scores = {}, {}, {}, {}

local end_job, settle_parent  -- The gates call these, and endings.lua, which has them, calls the gates.

local function is_plain(job)
  return PLAIN[job.kind]
end

local function is_under_way(job)
  return UNFINISHED[job.state] or job.stopping
end

-- It was skipped though it was owed. `reason_of_job` in `model/missing.py` reads it likewise.
local function was_left_out(job)
  local reason = job.state == State.SKIPPED and job.reason or ''
  return reason == Name.RETIRED or reason == Name.SWITCHED_OFF
    or not job.started and (reason == 'paused' or reason == 'disabled' or string.find(reason, '^overlap with job '))
end

local function index_of(job)
  if job.is_later then return 'jobs:waiting:' .. job.routine end
  return job.state == State.QUEUED and 'jobs:queued:' .. job.queue or 'jobs:' .. job.state
end

local function load_jobs(ids)
  local unread = {}
  for _, id in ipairs(ids) do
    if jobs[id] == nil then unread[#unread + 1] = id end
  end
  for position, text in ipairs(bulk('HMGET', 'jobs', unread)) do
    local id, job = unread[position], record_of(text)
    jobs[id] = job and job.state and job.routine and job.slot and job or false
    if jobs[id] then job.id = id end
  end
end

local function job_by(id)
  if jobs[id] == nil then load_jobs({id}) end
  return jobs[id]
end

-- The fencing check: only the attempt that holds the token may write.
local function held_job(id, token)
  local job = job_by(id)
  return job and job.token == token and job
end

local function history_of(job)
  local may_share_slot = job.trigger and job.trigger ~= Trigger.ENQUEUE
  local order = digits(job.slot) .. (may_share_slot and '~' .. digits(job.created) or '') .. '\t' .. job.id
  local own = job.parent and 'p:' .. job.parent .. '\t' .. (job.agent or '') .. '\t' .. job.id
    or 'r:' .. job.routine .. '\t' .. order
  return own, job.agent and 'a:' .. job.agent .. '\t' .. order
end

local function touch(job)
  if was_in[job] == nil then
    was_in[job] = job.state ~= 'new' and index_of(job)
    changed[#changed + 1] = job
  end
end

-- Returns an id, shaped like the UUIDs that Celery makes, that depends on the seed alone.
local function as_job_id(seed)
  return table.concat({string.match(redis.sha1hex(seed), '(........)(....)(....)(....)(............)')}, '-')
end

local function new_job(job)
  job.state, job.created = 'new', now
  jobs[job.id] = job
  return job
end

-- `score` is when the job next needs attention in its new state: a due time, or the end of a lease.
local function move(job, state, score)
  if not string.find(TRANSITIONS[job.state] or '', state, 1, true) then
    error('job ' .. job.id .. ' cannot go from ' .. job.state .. ' to ' .. state, 2)
  end
  touch(job)
  if job.state ~= 'new' then job.is_later = nil end
  if job.trigger then count_enqueued(job, (UNFINISHED[state] and 1 or 0) - (UNFINISHED[job.state] and 1 or 0)) end
  if job.state == State.QUEUED and not job.started then job.sent = job.since end
  job.state, job.since, scores[job] = state, now, score or now
  job.due = state == State.WAITING and score or nil
  if state == State.UNSENT or state == State.WAITING then wake_by(scores[job]) end
end

local function write_jobs()
  local records, history, removals, additions = {}, {}, {}, {}
  local ended, later = {}, {}
  for _, job in ipairs(changed) do
    local id, from, to, score = job.id, was_in[job], index_of(job), scores[job]
    suspect(nil, id)
    job.id = nil
    records[#records + 1] = id
    records[#records + 1] = cjson.encode(job.is_later and short_record(job) or job)
    job.id = id
    if is_ending_heard and score and not is_under_way(job) then
      emit('ended', nil, records[#records], id)
    end
    if not UNFINISHED[job.state] then ended[#ended + 1] = id end
    if job.is_later then later[job.routine] = math.min(later[job.routine] or job.slot, job.slot) end
    if not from or not job.is_later and job.kind == Kind.CALL and from == 'jobs:waiting:' .. job.routine then
      local own, agents = history_of(job)
      if not job.is_later then add_pair(history, '0', own) end
      if agents and not from then add_pair(history, '0', agents) end
    end
    if from and from ~= to then
      removals[from] = removals[from] or {}
      table.insert(removals[from], id)
    end
    if score then
      local list = additions[to] or {}
      additions[to], list[#list + 1] = list, digits(score)
      list[#list + 1] = id
    end
  end
  commit('HSET', 'jobs', records)
  commit('ZADD', 'history', history)
  if #ended > 0 and call('EXISTS', 'archive') == 1 then commit('ZADD', 'unarchived', scored(digits(now), ended)) end
  for routine, slot in pairs(later) do commit('ZADD', 'later', {'LT', digits(slot), routine}) end
  for key, ids in pairs(removals) do commit('ZREM', key, ids) end
  for key, list in pairs(additions) do commit('ZADD', key, list) end
end
closers[#closers + 1] = write_jobs
