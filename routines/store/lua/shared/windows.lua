-- A share is the jobs that take turns as one: an agent's, or a fan-out's, on one queue. Its window is those
-- that are on their way to a worker, and the rest wait in the store. This file keeps the books of windows
-- and of limits' permits as jobs move; `shares.lua` decides who goes next.
local IN_SHARE = '\t'  -- The `line` of a job that waits in its share.
local UNFINISHED = States.UNFINISHED
local windows = {}

local function waiting_key(share)
  return 'share:waiting:' .. share
end

local function window_of(share)
  windows[share] = windows[share] or {level = call('SCARD', 'share:window:' .. share), changes = {}}
  return windows[share]
end

local function set_in_window(job, is_in)
  local window = window_of(job.share)
  window.level, window.changes[job.id] = window.level + (is_in and 1 or -1), is_in
  window.has_shrunk, job.in_window = window.has_shrunk or not is_in, is_in or nil
end

-- `index` is 'shares' or 'limits', which hold those that have waiters, by when to look at them again.
local function look_by(index, name, moment)
  local planned = tonumber(call('ZSCORE', index, name))
  if planned and planned > moment then
    call('ZADD', index, moment, name)
    wake_by(moment)
  end
end

-- A permit is {semaphore, member, period}. Until its job starts, it is held without end. Then one for a rate
-- lasts for its period, so that no stretch of that length sees more starts than there are permits.
local function release_permits(job, is_starting)
  local kept = {}
  for _, permit in ipairs(job.permits or {}) do
    local semaphore, member, period = unpack(permit)
    if not is_starting then
      call('ZREM', 'limit:permits:' .. semaphore, member)
      look_by('limits', semaphore, now)
    elseif period > 0 then
      call('ZADD', 'limit:permits:' .. semaphore, now + period, member)
      call('PEXPIRE', 'limit:permits:' .. semaphore, period + Limit.KEEP_RETIRED)
      look_by('limits', semaphore, now + period)
    else
      kept[#kept + 1] = permit
    end
  end
  job.permits = kept[1] and kept
end

local function follow_move(job, state)
  if job.line == IN_SHARE and state ~= State.BLOCKED and state ~= State.DEFERRED then
    call('ZREM', waiting_key(job.share), job.id)
    job.line = nil
  end
  if state == State.UNSENT or state == State.QUEUED then return end
  if job.in_window then set_in_window(job, false) end
  if job.permits and not job.stopping then release_permits(job, state == State.RUNNING) end
  if not UNFINISHED[state] then job.share = nil end
end

closers[#closers + 1] = function()
  for share, window in pairs(windows) do
    local added, removed = {}, {}
    for id, is_in in pairs(window.changes) do table.insert(is_in and added or removed, id) end
    commit('SADD', 'share:window:' .. share, added)
    commit('SREM', 'share:window:' .. share, removed)
    if window.has_shrunk and window.level <= ((decode(call('HGET', 'share_sizes', share)) or {}).low or math.huge) then
      look_by('shares', share, now)
    end
  end
end
