-- A job takes a permit of each of its limits, all at once or none. One for `running` lasts until the job has stopped.
-- One for a rate lasts until a period after its start, so no stretch of that length sees too many.
-- Only the first job of a wait list asks, and the lists get each limit in turn.
--@include windows
local gate = {}
local LEFT_TO_STARTS = 100  -- Milliseconds for which running jobs now and then leave a rate to those that wait.
local declared, numbers, holds = {}, {}, {}

local function limit_named(name)
  if name == '' then return {running = settings.agent_limit, per_agent = true} end
  declared[name] = declared[name] or decode(call('HGET', 'limit_sizes', name))
  if not declared[name] then
    declared[name] = {seen = now, is_unknown = true}  -- A beat may yet declare it.
    call('HSETNX', 'limit_sizes', name, cjson.encode(declared[name]))
  end
  return declared[name]
end

-- A semaphore is a limit's name and, if each has its own, an agent. `routines_agent_limit` has no name.
local function semaphores_for(job, names)
  local own, shared = {settings.agent_limit and job.agent and '\t' .. job.agent or nil}, {}
  for _, name in ipairs(names) do
    local agent = limit_named(name).per_agent and job.agent
    table.insert(agent and own or shared, name .. '\t' .. (agent or ''))
  end
  return own, shared
end

-- An agent's own numbers outrank those of `rt.set_limit`, and those outrank the code's.
local function limit_of(semaphore)
  if numbers[semaphore] then return numbers[semaphore] end
  local name, agent = string.match(semaphore, '^([^\t]*)\t(.*)')
  local limit, public_name = {}, name == '' and Name.AGENT_LIMIT or name
  local own = agent ~= '' and decode(call('HGET', 'agent_limits', agent)) or {}
  for _, given in ipairs({limit_named(name), decode(call('HGET', 'set_limits', public_name)) or {}, own[public_name]}) do
    for field, value in pairs(given) do limit[field] = value end
  end
  numbers[semaphore] = limit
  return limit
end

local function permits_key(semaphore, is_rate)
  return 'limit:permits:' .. semaphore .. (is_rate and '\trate' or '')
end

local function held_until(semaphore)
  holds[semaphore] = holds[semaphore] or tonumber(call('ZSCORE', 'limit:holds', semaphore)) or 0
  return holds[semaphore] > now and holds[semaphore] or nil
end

-- Returns nothing if its rate has room beside those `promised`. Permits of an earlier, longer period do not count.
local function spent_until(semaphore, promised)
  local limit, key, later = limit_of(semaphore), permits_key(semaphore, true), '(' .. digits(now)
  if not limit.starts then return nil end
  local spent = call('ZCOUNT', key, later, now + limit.period)
  if spent + promised < limit.starts then return nil end
  if promised >= limit.starts then return math.huge end
  return tonumber(call('ZRANGEBYSCORE', key, later, '+inf', 'WITHSCORES', 'LIMIT', spent + promised - limit.starts, 1)[2])
end

-- Counts the permits of jobs that have yet to start.
local function promised_of(semaphore)
  return limit_of(semaphore).starts and call('ZCOUNT', permits_key(semaphore, true), 'inf', 'inf') or 0
end

local function spend(semaphore, member)
  local key, period = permits_key(semaphore, true), limit_of(semaphore).period
  call('ZADD', key, now + period, member)
  call('ZREMRANGEBYSCORE', key, '-inf', now)
  call('PEXPIRE', key, period + Limit.KEEP_RETIRED)
  serve_by('limit\t' .. semaphore, now + period)
end

-- Returns nothing if it has a permit free. Otherwise returns when it will, which is never until a job has moved.
local function closed_until(semaphore)
  local limit = limit_of(semaphore)
  if limit.is_unknown then return math.huge end
  if limit.running and call('ZCARD', permits_key(semaphore)) >= limit.running then return math.huge end
  return held_until(semaphore) or spent_until(semaphore, promised_of(semaphore))
end

-- Lines the list up for the first semaphore that is closed to it, if any. It may not pass lists that wait.
local function is_stopped(list, semaphores)
  for _, semaphore in ipairs(semaphores) do
    local resource, moment = 'limit\t' .. semaphore, closed_until(semaphore)
    local is_served = has_turn(list) or serving and serving.resource == resource and not serving.is_over
    if moment or is_awaited(resource) and not is_served then
      line_up(resource, list)
      serve_by(resource, moment or now)
      return true
    end
  end
end

local function take_permits(job, semaphores)
  for _, semaphore in ipairs(semaphores) do
    local limit = limit_of(semaphore)
    if limit.running then call('ZADD', permits_key(semaphore), 'inf', job.id) end
    if limit.starts then call('ZADD', permits_key(semaphore, true), 'inf', job.id) end
    if serving and serving.resource == 'limit\t' .. semaphore and serving.rival < math.huge then
      serving.score, serving.is_over = last_in_rota(serving.resource), true
    end
  end
  hold(job, 'limits', semaphores)
end

function gate.release(job)
  if not held(job, 'limits') then return end
  for _, semaphore in ipairs(held(job, 'limits')) do
    call('ZREM', permits_key(semaphore), job.id)
    call('ZREM', permits_key(semaphore, true), job.id)  -- One that has started has another name, and stays.
    serve_by('limit\t' .. semaphore, now)
  end
  hold(job, 'limits', nil)
end

function gate.try(job)
  local names = policy_for(job).limits
  if not (names or settings.agent_limit and job.agent) or is_fan_out(job) then return gate.release(job) end
  local own, shared = semaphores_for(job, names or {})
  local all = {unpack(own)}
  for _, semaphore in ipairs(shared) do all[#all + 1] = semaphore end
  if table.concat(held(job, 'limits') or {}, '\n') == table.concat(all, '\n') then return nil end
  gate.release(job)

  for _, name in ipairs(names or {}) do
    if limit_named(name).is_abandoned then return end_job(job, State.REJECTED, 'unknown limit: ' .. name) end
  end
  local queue = job.queue or ''
  local prefix = 'limits\t' .. queue .. '\t' .. table.concat(names or {}, ',') .. '\t'
  local list = prefix .. tenant_of(job)
  -- Permits would be of no use to a job that no worker takes, and would be missed elsewhere.
  if is_unread(queue) then
    line_up('readers\t' .. queue, list)
    return list
  end
  -- A fan-out's child steps aside for its own agent's limit, so that it holds up no other's.
  local steps_aside = job.parent and not job.item
  if steps_aside and is_stopped(prefix .. 'a:' .. job.agent, own) then return prefix .. 'a:' .. job.agent end
  if ahead_in(list, job) or is_stopped(list, steps_aside and shared or all) then return list end
  take_permits(job, all)
end

function gate.has_rate(job)
  for _, semaphore in ipairs(held(job, 'limits')) do
    if limit_of(semaphore).starts then return true end
  end
end

-- Counts a start from now on. A pack calls it again once the job's code has really begun.
function gate.start(job)
  for _, semaphore in ipairs(held(job, 'limits') or {}) do
    local key, period = permits_key(semaphore, true), limit_of(semaphore).period
    local member = job.id .. ' ' .. job.token .. ' ' .. digits(job.since)
    if period and (call('ZREM', key, job.id) == 1 or call('ZSCORE', key, member)) then spend(semaphore, member) end
  end
end

-- Whether a limit has been held, lowered or used up by running jobs since the job got its permits.
function gate.has_closed_to(job)
  for _, semaphore in ipairs(held(job, 'limits') or {}) do
    if held_until(semaphore) or spent_until(semaphore, 0) then return true end
  end
end

-- Takes one more permit of a rate for a job that runs, or returns when to ask again. It goes before jobs that have
-- yet to start, as those may be waiting for its very process.
function gate.take_one_more(semaphore, member)
  local period, resource = limit_of(semaphore).period, 'limit\t' .. semaphore
  if call('ZSCORE', permits_key(semaphore, true), member) then return nil end  -- Its reply was lost.
  local moment = held_until(semaphore) or spent_until(semaphore, 0)
  if moment or not period then return moment end
  if is_awaited(resource) or promised_of(semaphore) > 0 then
    local key, every = 'limit:left:' .. semaphore, math.max(2 * period, 10 * LEFT_TO_STARTS)
    local left_until = tonumber(call('GET', key)) or 0
    if now >= left_until + every then
      left_until = now + LEFT_TO_STARTS
      call('SET', key, digits(left_until), 'PX', every + LEFT_TO_STARTS)
      serve_by(resource, now)
    end
    if now < left_until then return left_until end
  end
  spend(semaphore, member)
end

-- A limit that no beat has declared yet is as the caller's code has it.
function gate.assume(name, limit)
  if limit_named(name).is_unknown or limit_named(name).is_abandoned then declared[name] = limit end
end

function gate.check(resource)
  local semaphore = string.match(resource, '^limit\t(.*)')
  for _, key in ipairs(semaphore and {permits_key(semaphore), permits_key(semaphore, true)} or {}) do
    local sample = call('ZRANDMEMBER', key, 20, 'WITHSCORES')
    for position = 1, #sample, 2 do
      local id, job = sample[position], sample[position + 1] == 'inf' and job_by(sample[position])
      if sample[position + 1] == 'inf' and not (job and held(job, 'limits') and is_under_way(job)) then
        call('ZREM', key, id)
        repaired('stray permit', job and job.routine or nil, job and id or nil)
      end
    end
  end
end

return gate
