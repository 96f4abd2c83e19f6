-- How jobs wait in the store, whatever for.
--   A resource is what they wait for: a queue's window, a limit, an overlap lock or the end of a pause.
--   A wait list is one tenant's jobs for it, in order. A job's `waits_for` is its list and its place there.
--   A rota is a resource's wait lists, by whose turn is next.
-- The key `resources` has those that are waited for, by when a beat is to serve them.
--@include jobs terms
local ORDER_LENGTH = 17
local awaited, plans, lined_up, left_lists = {}, {}, {}, {}
local budget = Limit.JOBS_PER_SCRIPT
local serving  -- The wait list whose turn it is, while admission.lua serves a resource.

local function is_awaited(resource)
  if awaited[resource] == nil then awaited[resource] = call('ZSCORE', 'resources', resource) ~= false end
  return awaited[resource]
end

-- Has a beat serve the resource by that moment, if anything waits for it.
local function serve_by(resource, moment)
  plans[resource] = math.min(plans[resource] or moment, moment)
end

local function save_plans()
  local resources, sooner = {}, {}
  for resource in pairs(plans) do resources[#resources + 1] = resource end
  for position, planned in ipairs(bulk('ZMSCORE', 'resources', resources)) do
    local moment = plans[resources[position]]
    if planned and moment < tonumber(planned) then
      add_pair(sooner, digits(moment), resources[position])
      wake_by(moment)
    end
  end
  bulk('ZADD', 'resources', sooner)
  plans = {}
end

local function add_resource(resource)
  if not is_awaited(resource) then call('ZADD', 'resources', 'inf', resource) end
  awaited[resource] = true
end

local function drop_resource(resource)
  call('ZREM', 'resources', resource)
  awaited[resource] = false
end

local function last_in_rota(resource)
  return (tonumber(call('ZRANGE', 'rota:' .. resource, -1, -1, 'WITHSCORES')[2]) or 0) + 1
end

-- Puts a wait list on a resource's rota, at the score that `score_for` gives. Returns whether it is new there.
local function line_up(resource, list, score_for)
  if serving and serving.list == list then
    if not serving.is_over then serving.stopped_by = resource end
    if serving.resource == resource then return false end
  end
  if lined_up[list] == resource then return false end
  lined_up[list] = resource
  add_resource(resource)
  if call('ZSCORE', 'rota:' .. resource, list) then return false end
  call('ZADD', 'rota:' .. resource, (score_for or last_in_rota)(resource, list), list)
  return true
end

local function has_turn(list)
  return serving and serving.list == list and not serving.is_over
end

-- A manual run goes first, and so does a job whose permits others may be waiting for. Then by priority and slot.
local function place_in(list, job)
  local is_urgent = is_manual(job) or job.holds and job.holds.limits
  return list .. '\n' .. (is_urgent and '0' or '1') .. (job.rank or 500) .. digits(job.slot)
end

local function list_of(job)
  return job.waits_for and string.match(job.waits_for, '^(.*)\n')
end

local function length_of_list(list)
  return call('ZLEXCOUNT', 'waiting', '[' .. list .. '\n', '(' .. list .. '\v')
end

local function first_in(list)
  for _ = 1, 100 do  -- The records are the truth, and a member that they do not bear out is dropped.
    local member = call('ZRANGEBYLEX', 'waiting', '[' .. list .. '\n', '(' .. list .. '\v', 'LIMIT', 0, 1)[1]
    if not member then return nil end
    local job = job_by(string.sub(member, #list + ORDER_LENGTH + 2))
    if job and job.waits_for and job.waits_for .. job.id == member then return job end
    call('ZREM', 'waiting', member)
  end
end

local function last_in(list)
  local member = call('ZREVRANGEBYLEX', 'waiting', '(' .. list .. '\v', '[' .. list .. '\n', 'LIMIT', 0, 1)[1]
  return member and job_by(string.sub(member, #list + ORDER_LENGTH + 2))
end

-- Returns a job of the list that is to go before this one.
local function ahead_in(list, job)
  local first = first_in(list)
  return first and first ~= job and first.waits_for <= place_in(list, job) and first or nil
end

local function stop_waiting(job)
  local list = list_of(job)
  if list then
    call('ZREM', 'waiting', job.waits_for .. job.id)
    left_lists[list] = true
  end
  job.waits_for = nil
end

-- Deferred is what a scheduled flow's job is called if too many were in its list before it.
local function state_in(list, job)
  if not (string.find(list, '^turn\t') or string.find(list, '^limits\t')) then return State.BLOCKED end
  if job.state == State.BLOCKED or job.state == State.DEFERRED then return job.state end
  local is_fresh = is_scheduled_flow(job) and not job.attempt and not job.saved
  return is_fresh and length_of_list(list) >= settings.flow_limit and State.DEFERRED or State.BLOCKED
end

local function wait_in(list, job)
  local place, state = place_in(list, job), state_in(list, job)
  if job.waits_for == place then return end
  if state == State.DEFERRED and not job.deferred then
    job.deferred = true
    count('deferral')
  end
  stop_waiting(job)
  if job.state == state then touch(job) else move(job, state) end
  job.waits_for = place
  call('ZADD', 'waiting', 0, place .. job.id)
end

-- Whatever is to be admitted again comes back this way. A beat takes it up at that moment.
local function wait_until(moment, job)
  stop_waiting(job)
  move(job, State.WAITING, moment)
  job.waits_for = 'time'
end

local function held(job, gate)
  return job.holds and job.holds[gate]
end

local function hold(job, gate, what)
  if job.state ~= 'new' then touch(job) end
  job.holds = job.holds or {}
  job.holds[gate] = what
  if not (what or next(job.holds)) then job.holds = nil end
end

closers[#closers + 1] = save_plans
