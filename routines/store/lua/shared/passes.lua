-- A backlog's chain of passes. A pass is a job, and the backlog's lock is that job's lock and lease.
--@include locks
local function backlog_key(name, part)
  return 'backlog:' .. part .. ':' .. name
end

-- An item that waits again takes back its de-duplication key, which it gave up when it was leased.
local function wait_again(name, id, moment)
  call('ZADD', backlog_key(name, 'ready'), moment, id)
  local key = string.match(call('HGET', backlog_key(name, 'items'), id) or '', '^[^\t]+')
  if key then call('HSETNX', backlog_key(name, 'keys'), key, id) end
end

local function fail_item(name, id, reason, attempts, delay)
  local tries = decode(call('HGET', backlog_key(name, 'tries'), id)) or {}
  tries.count, tries.error = (tries.count or 0) + 1, reason
  call('HSET', backlog_key(name, 'tries'), id, cjson.encode(tries))
  local is_dead = not delay or tries.count >= attempts
  if is_dead then call('ZADD', backlog_key(name, 'dead'), now, id) else wait_again(name, id, now + delay) end
  count(is_dead and 'item:dead' or 'item:retried')
end

-- Of the items that a dead pass held, any may have killed it. Each is then leased alone, and
-- only one that was alone is charged an attempt.
local function recover_items(name)
  local ids = call('SMEMBERS', backlog_key(name, 'leased'))
  local attempts = tonumber(call('HGET', 'backlogs', name)) or 1
  for _, id in ipairs(ids) do
    if #ids == 1 then
      fail_item(name, id, 'the pass ended while handling it', attempts, 0)
    else
      call('HSETNX', backlog_key(name, 'tries'), id, '{}')
      wait_again(name, id, 0)
    end
  end
  bulk('SREM', backlog_key(name, 'leased'), ids)
end

-- The only place that schedules a pass. Returns the job if it made one.
local function next_pass(name, delay)
  local lock = Name.BACKLOG .. name
  local job = holder_of(lock)
  if job and job.state ~= State.WAITING then return nil end
  if not job then recover_items(name) end
  local ready = first_score(backlog_key(name, 'ready'))
  if not ready then return nil end
  if job then
    -- It may be waiting for an item's retry, which is no reason for a new item to wait.
    local due = math.max(ready, job.earliest or now)
    if due < job.due then wait_until(due, job) end
    return nil
  end
  local id = as_job_id(P .. lock .. digits(now) .. call('HINCRBY', 'meta', 'passes', 1))
  local due = math.max(ready, now + (delay or 0))
  job = new_job({id = id, kind = Kind.PASS, routine = lock, slot = due, trigger = Trigger.PASS})
  job.earliest = now + (delay or 0)
  take_lock(job)
  wait_until(due, job)
  return job
end
