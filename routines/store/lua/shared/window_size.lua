-- How many of a share's jobs may be on their way: enough to keep its queue's workers busy, and no more.
--@include windows
local PER_PROCESS, MOST_PER_PROCESS = 4, 32  -- Messages. The first is what Celery prefetches by default.
local WORK_AHEAD = 250  -- Milliseconds. A share whose jobs start quickly gets a window that lasts this long.
local readers, has_workers
local shares = {}

-- A share's name is a route, which `model/routes.py` makes, and then an agent or a fan-out's routine.
local function share_of(route, agent, routine)
  return route .. '\t' .. (agent or '') .. '\t' .. (routine or '')
end

local function read_share(share)
  if not shares[share] then
    local route, queue, limits, pack, agent, routine =
      string.match(share, '^(([^\t]*)\t[^\t]*\t([^\t]*)\t(%d+))\t([^\t]*)\t([^\t]*)$')
    local is_owned = agent ~= '' or routine ~= ''
    shares[share] = {
      route = route, queue = queue, limits = limits, pack = tonumber(pack), is_owned = is_owned,
      is_fan_out = routine ~= '', is_limited = limits ~= '' or (is_owned and settings.agent_limit ~= nil),
    }
  end
  return shares[share]
end

-- Returns how many processes read a queue, and how many of those are idle.
local function readers_of(queue)
  if not readers then
    readers = {}
    for _, text in ipairs(call('HVALS', 'workers')) do
      local worker = decode(text) or {}
      local processes = worker.concurrency or math.ceil((worker.prefetch or 0) / PER_PROCESS)
      for _, name in ipairs(worker.queues or {}) do
        local all, idle = unpack(readers[name] or {0, 0})
        readers[name], has_workers = {all + processes, idle + math.max(processes - (worker.active or 0), 0)}, true
      end
    end
  end
  return unpack(readers[queue] or {0, 0})
end

local function is_unread(queue)
  return readers_of(queue) == 0 and has_workers and queue ~= ''
end

-- `last` is {size, level, at} as the share's last refill left them.
local function window_size(share, last)
  local facts = read_share(share)
  if not facts.is_owned then return settings.flow_limit end
  local processes, idle = readers_of(facts.queue)
  -- A pack is a long turn, so fewer of those go ahead.
  local size = facts.pack > 1 and math.max(processes, 2) * facts.pack or math.max(processes, 1) * PER_PROCESS
  if last then
    local level = window_of(share).level
    -- One job for each process may have started at once however slow it is.
    local started = last.level - level - (facts.pack == 1 and processes or 0)
    -- Packs that pull their own jobs never run dry, and more of them would only keep others waiting.
    local by_pace = last.is_pulled and 0 or started * WORK_AHEAD / math.max(now - last.at, 1)
    size = math.max(size, math.floor(math.min(by_pace, 2 * last.size, processes * MOST_PER_PROCESS * facts.pack)))
    -- Nothing has started though processes are idle: a busy worker has prefetched the whole window.
    if level >= last.level and now - last.at >= 1000 then size = math.max(size, level + idle * facts.pack) end
  end
  return facts.is_fan_out and size or math.min(size, settings.flow_limit)
end
