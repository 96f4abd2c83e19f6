-- A queue's window is its jobs that have had their turn and are on their way to a worker. It is measured in time.
--   `work` is the milliseconds that they are expected to take, and `messages` how many processes they will occupy.
--   `busy` is the processes that run such jobs now, out of `processes`.
--   `others` adds up the time that the queue's other tasks have taken, and `behind` is how much of that the latest
--   message waited for.
--@include waiting
local AHEAD = 250  -- Milliseconds of work for each process. A newcomer waits about this long.
local PLACES_IF_UNREAD = 4
local MOST_SENT = 20000
local windows, readers = {}, {}

local function processes_of(queue)
  readers[queue] = readers[queue] or tonumber(call('HGET', 'readers', queue)) or 0
  return readers[queue]
end

-- With no worker at all, jobs are still sent, so that one that starts finds work.
local function is_unread(queue)
  return queue ~= '' and processes_of(queue) == 0 and call('EXISTS', 'readers') == 1
end

local function window_of(queue)
  if not windows[queue] then
    local stored, sent = decode(call('HGET', 'windows', queue)) or {}, call('ZCARD', 'window:' .. queue)
    -- An empty window starts afresh, so no error in its sums can last.
    if sent == 0 then stored.work, stored.messages = 0, 0 end
    windows[queue] = setmetatable(stored, {__index = {
      queue = queue, resource = 'turn\t' .. queue, processes = processes_of(queue), entered = {}, running = {},
      size = {sent = sent, busy = call('HLEN', 'busy:' .. queue)},
      work = 0, messages = 0, others = 0, behind = 0, floor = 0, served = 0, pulled_until = 0,
    }})
  end
  return windows[queue]
end

local function has_free_process(window)
  return window.size.busy + window.messages < (window.processes > 0 and window.processes or PLACES_IF_UNREAD) - 1e-6
end

local function fits(window, work)
  return window.size.sent < MOST_SENT and window.work + work <= AHEAD * window.processes + window.behind
end

-- `sign` is 1 as a job enters, and -1 as it leaves.
local function count_in_window(window, id, place, sign)
  window.work, window.messages = window.work + sign * place.work, window.messages + sign * place.messages
  window.size.sent, window.entered[id] = window.size.sent + sign, sign > 0
  if sign < 0 then window.size.has_shrunk = true end
end

-- The jobs of a pack share one process.
local function count_running(window, job, sign)
  local process = job.pack or job.id
  window.running[process] = (window.running[process] or 0) + sign
end

local function save_window(queue, window)
  local size, entered, left = window.size, {}, {}
  for id, has_entered in pairs(window.entered) do
    if has_entered then add_pair(entered, digits(now), id) else left[#left + 1] = id end
  end
  commit('ZADD', 'window:' .. queue, entered)
  commit('ZREM', 'window:' .. queue, left)
  for process, change in pairs(window.running) do
    local running = change ~= 0 and call('HINCRBY', 'busy:' .. queue, process, change)
    if running and running <= 0 then call('HDEL', 'busy:' .. queue, process) end
    if running and running <= 0 then size.has_shrunk = true end
  end
  if next(window.running) then size.busy = call('HLEN', 'busy:' .. queue) end

  if is_awaited(window.resource) then
    -- A refill for every job that starts would cost more than the jobs.
    local is_low = has_free_process(window) or fits(window, AHEAD * window.processes / 2)
    if size.has_shrunk and is_low then serve_by(window.resource, now) end
  elseif size.sent <= 0 and size.busy == 0 then
    return commit('HDEL', 'windows', {queue})
  end
  commit('HSET', 'windows', {queue, cjson.encode(window)})
end

closers[#closers + 1] = function()
  for queue, window in pairs(windows) do save_window(queue, window) end
end
