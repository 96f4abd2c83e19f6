-- Lets the jobs that wait in shares go, as their windows and limits have room.
--@include children limits withdrawal
local function waits_in(share, job)
  return job.line == IN_SHARE and job.share == share and (job.state == State.BLOCKED or job.state == State.DEFERRED)
end

-- Calls `act` on the next jobs of a share until it returns false. Returns how many members it has been through.
local function each_waiting(share, most, act)
  local members = call('ZRANGE', waiting_key(share), 0, most - 1)
  local ids, parents, agents, locks, done = {}, {}, {}, {}, {}
  for position, member in ipairs(members) do
    local parent_id, agent = string.match(member, '^([^\t]*)\t(.*)')
    ids[position], parents[position], agents[position] = agent and child_id(parent_id, agent) or member, parent_id, agent
    if agent and job_by(parent_id) then locks[#locks + 1] = jobs[parent_id].routine .. '\t' .. agent end
  end
  load_jobs(ids)
  load_locks(locks)
  for position, id in ipairs(ids) do
    local job = jobs[id]
    suspect(nil, parents[position] or id)
    done[position] = members[position]
    if parents[position] then
      job = not job and record_child(share, parents[position], agents[position], id)
    elseif job and waits_in(share, job) then
      job.line = nil
      job = not withdraw(job) and job
    else
      job = nil
    end
    if job and not act(job) then
      if not parents[position] and job.share == share then done[position] = nil end
      break
    end
  end
  suspect(nil, nil)
  bulk('ZREM', waiting_key(share), done)
  return #done
end

-- Takes the job's permits and returns true, or has it wait. Also returns whether the share's others may go on.
local function pass_limits(job, declared, turn_of, unknown_since)
  local facts = read_share(job.share)
  local needed, unknown = semaphores_for(job, declared)
  if unknown and now - unknown_since >= settings.target_wait then
    end_job(job, State.REJECTED, 'unknown limit: ' .. unknown)
    return false, true
  end
  -- Permits would be of no use to a job that no worker takes, and would be missed elsewhere.
  local must_wait = unknown or is_unread(facts.queue)
  local closed = not must_wait and first_closed(needed, turn_of)
  if not (must_wait or closed) then
    take_permits(job, needed)
    return true, true
  end
  local steps_aside = closed and closed[4] and facts.is_fan_out  -- One agent's limit holds up no other's child.
  if steps_aside then job.share = share_of(facts.route, job.agent) end
  -- Nothing announces a worker or newer code, so look again: the more shares there are, the less often.
  wait_in_share(job, now + (closed and settings.lease or 1000 + 5 * call('ZCARD', 'shares')))
  if closed then wait_for(closed, job.share) end
  return false, steps_aside
end

-- What another release or a hand has changed may have left a job in a window that it has long passed.
local function mend_window(share)
  local ids, window = call('SRANDMEMBER', 'share:window:' .. share, 100), window_of(share)
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if window.changes[id] == nil and not (job and (job.state == State.UNSENT or job.state == State.QUEUED)) then
      window.level, window.changes[id] = window.level - 1, false
    end
  end
end

local function refill(share, most, declared, turn_of, ready)
  local facts, window, last = read_share(share), window_of(share), decode(call('HGET', 'share_sizes', share))
  local size, mended = window_size(share, last), last and last.mended or now
  -- Each message costs a turn however few jobs it has, so packs go whole. Permits come one by one.
  local fewest = facts.is_limited and 1 or math.min(facts.pack, size)
  -- Refilling a quarter at a time keeps every worker fed. Where others' jobs do that, fewer refills are enough.
  local is_crowded = call('ZCARD', 'jobs:queued:' .. facts.queue) > 8 * size and not facts.is_limited
  local low = math.min((is_crowded and 0.25 or 0.75) * size, size - fewest)
  if window.level > low and now - mended >= 1000 then
    mend_window(share)
    mended = now
  end
  -- Any beat that knows the share's limits ends the wait for one that does.
  local unknown_since = select(2, semaphores_for({share = share}, declared)) and (last and last.unknown_since or now)
  local room = math.min(size - window.level, most)
  if room > facts.pack or room < fewest then room = room - room % facts.pack end
  local is_held = false
  call('ZADD', 'shares', now + settings.lease, share)
  local passed = room <= 0 and 0 or each_waiting(share, room, function(job)
    local may_go, others_may = true, true
    if facts.is_limited then may_go, others_may = pass_limits(job, declared, turn_of, unknown_since) end
    if may_go then
      enter_window(job)
      ready[#ready + 1] = job
    end
    is_held = not others_may
    return others_may
  end)
  window.has_shrunk = nil
  if call('EXISTS', waiting_key(share)) == 0 then
    call('ZREM', 'shares', share)
    call('HDEL', 'share_sizes', share)
  else
    call('HSET', 'share_sizes', share, cjson.encode({
      size = size, low = low, level = window.level, at = now, mended = mended, unknown_since = unknown_since,
      is_pulled = last and last.is_pulled,
    }))
    if not is_held and window.level <= low then look_by('shares', share, now) end
  end
  return passed
end

local function mend_permits(semaphore)
  for _, member in ipairs(call('ZRANGEBYSCORE', 'limit:permits:' .. semaphore, '+inf', '+inf', 'LIMIT', 0, 50)) do
    local job = job_by(string.match(member, '^%S*'))
    if not (job and job.permits and (UNFINISHED[job.state] or job.stopping)) then
      call('ZREM', 'limit:permits:' .. semaphore, member)
      repaired('stray permit', job and job.routine or nil, job and job.id or nil)
    end
  end
end

-- Returns the jobs that the caller must send. `declared` holds the limits in its code, by name.
local function refill_shares(declared)
  local ready, budget = {}, 1000
  for _, semaphore in ipairs(oldest('limits', now, 100)) do
    local key, size = 'limit:waiting:' .. semaphore, size_of(semaphore, declared)
    if permits_held(semaphore) >= size then mend_permits(semaphore) end
    while budget > 0 and permits_held(semaphore) < size do
      local share = call('ZRANGE', key, 0, 0)[1]
      if not share then break end
      call('ZREM', key, share)
      refill(share, 1, declared, semaphore, ready)  -- One job, and then it is the next share's turn.
      budget = budget - 5
    end
    call('ZREM', 'limits', semaphore)
    if call('EXISTS', key) == 1 then plan_look_at(semaphore, size) end
  end
  for _, share in ipairs(oldest('shares', now, 100)) do
    if budget <= 0 then break end
    budget = budget - 5 - refill(share, math.max(budget, read_share(share).pack), declared, nil, ready)
  end
  return ready
end

-- Returns jobs of a fan-out, for a worker that is at it and has room. They need no message. `wanted` is a `Pull`.
-- With `steal`, those come first whose messages have waited for a second. Once no more wait in the store,
-- it is those that an idle process would have started by now, so that the last packs are full too.
-- Only a beat gives permits, and it sends limited jobs in ones and twos. So those are taken from the window at once.
local function pull(wanted)
  local share, found = wanted.share, {}
  local facts, has_waiting = read_share(share), call('EXISTS', waiting_key(share)) == 1
  local most = wanted.most
  -- This leaves the window as it is, though a process may have come that needs a message.
  look_by('shares', share, now + 1000)
  if most <= 0 or not facts.is_fan_out then return found end
  local waited = facts.is_limited and 0 or not has_waiting and 100 or wanted.steal and 1000
  local ids = waited and call('SRANDMEMBER', 'share:window:' .. share, most) or {}
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job.state == State.QUEUED and job.since <= now - waited and not job.alone then
      job.is_pulled, found[#found + 1] = true, job
    end
  end
  if #found < most and not facts.is_limited then
    local last = decode(call('HGET', 'share_sizes', share))
    if last and not last.is_pulled then
      last.is_pulled = true
      call('HSET', 'share_sizes', share, cjson.encode(last))
    end
    each_waiting(share, most - #found, function(job)
      if job.alone then
        move(job, State.UNSENT)
        set_in_window(job, true)
      else
        move(job, State.UNSENT, now + SEND_WITHIN)
        found[#found + 1] = job
      end
      return true
    end)
  end
  return found
end
