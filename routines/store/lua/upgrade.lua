-- Does one page of turning a store of format 1 into format 2. Any process may do any page, and do it again.
-- Returns 'done', 'more', or the name of a beat or worker of the old release that is still alive.
--@include agent_lists locks
local PAGE = 500
local format, step = unpack(call('HMGET', 'meta', 'format', 'upgrade'))

local function begin()
  for _, roll in ipairs({'beats', 'workers'}) do
    for _, text in ipairs(call('HVALS', roll)) do
      local report = decode(text) or {}
      if math.abs(now - (report.seen or 0)) <= settings.lease * 1.5 then
        return string.sub(roll, 1, -2) .. ' on ' .. tostring(report.host)
      end
    end
  end
  for _, key in ipairs({'beats', 'beat_code', 'workers', 'worker_tasks', 'served', 'lanes', 'lines', 'share_sizes'}) do
    call('UNLINK', key)
  end
  call('HSET', 'meta', 'format', Limit.STORE_FORMAT, 'upgrade', 'shares')  -- Old releases now refuse the store.
  return 'more'
end

-- A share's members were ids, or "parent<TAB>agent" for children that had no record yet.
local function upgrade_share(share)
  local key, by_parent = 'share:waiting:' .. share, {}
  local members = call('ZRANGE', key, 0, PAGE - 1)
  for _, member in ipairs(members) do
    local parent_id, agent = string.match(member, '^([^\t]*)\t(.*)')
    if agent then
      by_parent[parent_id] = by_parent[parent_id] or {}
      table.insert(by_parent[parent_id], agent)
    end
  end
  local queue = string.match(share, '^[^\t]*')
  for parent_id, agents in pairs(by_parent) do
    add_page(parent_id, queue, {queue = queue}, agents)
    serve_by(list_resource(parent_id, queue), now)
  end
  bulk('ZREM', key, members)
  if #members < PAGE then
    call('ZREM', 'shares', share)
    call('UNLINK', 'share:window:' .. share)
  end
  return #members
end

local function upgrade_shares()
  for _, semaphore in ipairs(call('ZRANGE', 'limits', 0, PAGE - 1)) do
    call('UNLINK', 'limit:waiting:' .. semaphore)
    call('ZREM', 'limits', semaphore)
  end
  for _, share in ipairs(call('ZRANGE', 'shares', 0, 99)) do
    if budget > PAGE then budget = budget - upgrade_share(share) end
  end
  return call('EXISTS', 'shares') + call('EXISTS', 'limits') == 0 and '0' or 'shares'
end

local function upgrade_permits(job)
  local semaphores, is_listed = {}, {}
  for _, permit in ipairs(job.permits or {}) do
    local semaphore, key = string.match(permit[1], '^[^\t]*\t[^\t]*'), 'limit:permits:' .. permit[1]
    if call('ZREM', key, permit[2]) == 1 then call('ZADD', key, 'inf', job.id) end
    if not is_listed[semaphore] then is_listed[semaphore], semaphores[#semaphores + 1] = true, semaphore end
  end
  if semaphores[1] then hold(job, 'limits', semaphores) end
end

local function upgrade_unfinished(job)
  local is_waiting = job.state == State.BLOCKED or job.state == State.DEFERRED or job.state == State.WAITING
  touch(job)
  if job.lane then take_lock(job) end
  upgrade_permits(job)
  if job.share then call('UNLINK', 'share:window:' .. job.share) end
  if job.state == State.BLOCKED and job.line == lock_of(job) then job.overlap = 'wait' end
  if job.overlap == 'allow' then job.overlap = nil end
  if job.state == State.FANNED then job.waits_for = 'children' end
  if is_waiting and not job.waits_for then
    job.queue = job.share and string.match(job.share, '^[^\t]*') or job.queue
    wait_until(job.state == State.WAITING and job.due or math.min(job.slot, now), job)
  end
end

local RENAMED = {excused = 'free_attempts', patient = 'is_catching_up', pending = 'unmade'}
local DROPPED = {'lane', 'line', 'share', 'shares', 'in_window', 'permits', 'alone', 'deferral', 'reached_all'}

local function upgrade_job(job)
  if is_under_way(job) then upgrade_unfinished(job) end
  -- Release 0.1.0 did not note that a fan-out had reached all its agents, but only its children could end one so.
  local is_whole = job.cursor and not job.error and not is_under_way(job) and job.state ~= State.CANCELLED
  if job.reached_all or job.state == State.FANNED or is_whole and job.state ~= State.REFUSED then
    touch(job)
    job.listed_by = job.listed_by or 'format 1'
  end
  job.pack_limit = job.alone and 1 or job.pack_limit
  for old, new in pairs(RENAMED) do
    if job[old] then touch(job) end
    job[new], job[old] = job[old] or job[new], nil
  end
  for _, field in ipairs(DROPPED) do
    if job[field] then touch(job) end
    job[field] = nil
  end
end

local function upgrade_jobs(cursor)
  local next_cursor, flat = unpack(call('HSCAN', 'jobs', cursor, 'COUNT', PAGE))
  local ids = {}
  for position = 1, #flat, 2 do ids[#ids + 1] = flat[position] end
  load_jobs(ids)
  for _, id in ipairs(ids) do
    suspect(nil, id)
    if jobs[id] then upgrade_job(jobs[id]) end
  end
  return next_cursor ~= '0' and next_cursor
end

if format == '1' then return begin() end
if not step then return 'done' end
if step == 'shares' then step = upgrade_shares() else step = upgrade_jobs(step) end
if step then call('HSET', 'meta', 'upgrade', step) else call('HDEL', 'meta', 'upgrade') end
return step and 'more' or 'done'
