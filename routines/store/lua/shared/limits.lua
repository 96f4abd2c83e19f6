-- Limits. Each is a semaphore, or one for each agent, for which shares wait in turn.
--@include window_size
-- Returns the semaphores that a job needs as {name, size, period, is per agent}, or a limit that is unknown.
local function semaphores_for(job, declared)
  local needed = {}
  if settings.agent_limit and job.agent then needed[1] = {'\t' .. job.agent, settings.agent_limit, 0, true} end
  for name in string.gmatch(read_share(job.share).limits, '[^,]+') do
    local limit = declared[name]
    if not limit then return nil, name end
    local agent = limit.per_agent and job.agent or ''
    if limit.running then needed[#needed + 1] = {name .. '\t' .. agent, limit.running, 0, limit.per_agent} end
    if limit.starts then
      needed[#needed + 1] = {name .. '\t' .. agent .. '\trate', limit.starts, limit.period, limit.per_agent}
    end
  end
  return needed
end

local function permits_held(semaphore)
  return call('ZCOUNT', 'limit:permits:' .. semaphore, '(' .. digits(now), '+inf')
end

-- Returns the first semaphore that the job must wait for. No share passes those that wait, unless it is its turn.
local function first_closed(needed, turn_of)
  for _, semaphore in ipairs(needed) do
    local name, size = unpack(semaphore)
    if permits_held(name) >= size or (name ~= turn_of and call('EXISTS', 'limit:waiting:' .. name) == 1) then
      return semaphore
    end
  end
end

local function take_permits(job, needed)
  for _, semaphore in ipairs(needed) do
    local name, _, period = unpack(semaphore)
    local key, member = 'limit:permits:' .. name, job.id
    if period > 0 then  -- Each start counts, also of one job.
      member = member .. ' ' .. digits(now) .. ' ' .. (job.attempt or 0)
      call('ZREMRANGEBYSCORE', key, '-inf', now)
    end
    call('ZADD', key, 'inf', member)
    job.permits = job.permits or {}
    table.insert(job.permits, {name, member, period})
  end
end

local function plan_look_at(semaphore, size)
  local key = 'limit:permits:' .. semaphore
  local frees = call('ZRANGEBYSCORE', key, '(' .. digits(now), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  local moment = permits_held(semaphore) < size and now or math.min(tonumber(frees), now + settings.lease)
  -- Only ever sooner, or steady arrivals would put off the look that finds a stray permit.
  call('ZADD', 'limits', 'LT', moment, semaphore)
  wake_by(moment)
end

local function wait_for(semaphore, share)
  local name, size = unpack(semaphore)
  local key = 'limit:waiting:' .. name
  local last = tonumber(call('ZRANGE', key, -1, -1, 'WITHSCORES')[2]) or 0
  call('ZADD', key, 'NX', last + 1, share)
  plan_look_at(name, size)
end

local function size_of(semaphore, declared)
  local name, rate = string.match(semaphore, '^([^\t]*)\t[^\t]*(.*)')
  if name == '' then return settings.agent_limit or math.huge end
  return (declared[name] or {})[rate == '' and 'running' or 'starts'] or math.huge
end
