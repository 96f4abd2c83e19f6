-- Agents share a queue's workers by time. A job is sent while a process is free or it fits in the queue's window,
-- and otherwise waits until its agent has had least. The agent is charged the estimate then, and the true length later.
--@include charges lengths
local gate = {}
local GUESS = 1000  -- Milliseconds, for code that has not run yet.
local MESSAGE_COST = 1  -- Milliseconds that a worker spends around a message.
local QUANTUM = 10  -- A turn lasts until the next agent has had this much less, so that tiny jobs go in bulk.
local GROWTH = 5000  -- For each process: the most that one long wait adds to a window, beside doubling it.
local joined = {}

local function wait_list_of(job, queue, pack)
  if job.kind == Kind.SYSTEM then return 'turn\t' .. queue .. '\tlisting\tr:' .. job.routine end
  return 'turn\t' .. queue .. (pack > 1 and '\tpacks\t' or '\t\t') .. tenant_of(job)
end

-- The time for which a job of this length keeps a process from other work.
local function cost_of(place, length)
  return (length or GUESS) / (place.is_async and place.pack or 1) + MESSAGE_COST / place.pack
end

-- An async pack keeps its process for a turn, however quick its jobs. Slow jobs of any other leave it.
local function measure(place, length)
  place.work = length and cost_of(place, place.is_async and math.max(length, AHEAD) or length) or 0
  place.messages = place.is_async and 1 / place.pack or math.min(math.max(1 / place.pack, (length or 0) / AHEAD), 1)
end

-- `gate.puller` is set while a running pack takes jobs for its free places.
function gate.can_pull(job)
  local puller = gate.puller
  return puller.free > 0 and is_async(job) and pack_size_of(job) >= puller.places
    and (policy_for(job).timeout or Default.TIMEOUT) <= puller.time_left
end

local function has_room(window, job, place, length)
  if gate.puller then
    if gate.puller.queue ~= window.queue then return false end
    if gate.can_pull(job) then return true end
    if gate.puller.free > 0 and place.is_async then gate.puller.has_passed_over = true end
    return false
  end
  if place.is_async and window.pulled_until > now then  -- It will be taken with no message.
    serve_by(window.resource, window.pulled_until)
    return false
  end
  measure(place, length)
  if has_free_process(window) then return true end
  place.is_ahead = length and fits(window, place.work) or nil
  return place.is_ahead
end

local function take_turn(window, list, job, place, length)
  place.charged = cost_of(place, length)
  if gate.puller then
    gate.puller.free, gate.puller.taken[job] = gate.puller.free - 1, true
  else
    place.others, place.behind = nonzero(window.others), nonzero(window.behind)
    count_in_window(window, job.id, place, 1)
  end
  hold(job, 'turn', place)
  if not has_turn(list) then return end
  if serving.score >= 0 and serving.is_least then window.floor, window.served = serving.score, now end
  charge(window, list, place.charged)
  serving.score = charge_of(window, list)
  serving.is_over = serving.score > serving.rival + QUANTUM
end

function gate.try(job)
  -- Listing a fan-out's agents is work too, and many due at once must not take every process.
  local is_listing = not job.trigger and is_fan_out(job) and processes_of(job.queue or '') > 0
  if not (takes_turns(job) or is_listing) or held(job, 'turn') then return nil end
  local window, pack = window_of(job.queue or ''), pack_size_of(job)
  local list = wait_list_of(job, window.queue, pack)
  if has_turn(list) or not is_awaited(window.resource) then
    local place = {queue = window.queue, code = code_of(job), pack = pack, is_async = pack > 1 and is_async(job) or nil}
    local length = length_of(job, place.code)
    if has_room(window, job, place, length) then return take_turn(window, list, job, place, length) end
  end
  if line_up(window.resource, list, function() return score_on_arrival(window, list) end) then
    joined[list] = true
    serve_by(window.resource, now)
  end
  return list
end

-- Whether a job that was sent ahead has turned out too long for that, and had better wait its turn again.
function gate.was_misjudged(job)
  local place = held(job, 'turn')
  if not (place and place.is_ahead) then return false end
  local window = window_of(place.queue)
  local allowed = 4 * place.work + AHEAD + window.behind / math.max(window.processes, 1)
  return cost_of(place, length_of(job, place.code) or 0) > allowed
end

-- `others` is the time that this process has spent on the queue's other tasks since it last said so. It is absent
-- if the job comes by no message of its own.
function gate.start(job, sent, others)
  local place = held(job, 'turn')
  if not (place or others and others.time > 0) then return end
  local window = window_of((place or job).queue)
  if others then window.others, others.time = window.others + others.time, 0 end
  if not place then return end
  if place.work then count_in_window(window, job.id, place, -1) end
  if place.work and others then
    local most = math.min((now - sent) * window.processes, GROWTH * window.processes + 2 * (place.behind or 0))
    window.behind = math.max(math.min(window.others - (place.others or 0), most), 0)
  end
  place.work, place.messages, place.others, place.behind, place.is_ahead = nil
  place.is_running = true
  count_running(window, job, 1)
end

-- Call this as an attempt that has run reports.
function gate.settle(job, length)
  local place = held(job, 'turn')
  if not place then return end
  learn_length(job, place.code, length)
  place.charged = place.charged - cost_of(place, length)
  place.is_settled = true
end

-- An attempt that never reported is charged its estimate, and a job that never started nothing.
function gate.release(job)
  local place = held(job, 'turn')
  if not place then return end
  local window = window_of(place.queue)
  if place.is_running then count_running(window, job, -1) end
  if place.work then count_in_window(window, job.id, place, -1) end
  if place.is_settled or not place.is_running then
    charge(window, wait_list_of(job, place.queue, place.pack), -place.charged)
  end
  hold(job, 'turn', nil)
end

function gate.check(resource)
  local queue = string.match(resource, '^turn\t(.*)')
  if not queue then return end
  local window = window_of(queue)
  for _, id in ipairs(call('ZRANDMEMBER', 'window:' .. queue, 20)) do
    local job = job_by(id)
    if window.entered[id] == nil and not (job and UNFINISHED[job.state] and (held(job, 'turn') or {}).work) then
      count_in_window(window, id, {work = 0, messages = 0}, -1)
    end
  end
  for _, process in ipairs(call('HRANDFIELD', 'busy:' .. queue, 20)) do
    local is_alive = window.running[process] or call('ZSCORE', 'jobs:running', process)
      or call('ZSCORE', 'packs', process) or call('ZSCORE', 'stopping', process)
    if not is_alive then window.size.busy = window.size.busy - call('HDEL', 'busy:' .. queue, process) end
  end
end

-- Health reads when each wait list last moved.
closers[#closers + 1] = function()
  for list in pairs(left_lists) do joined[list] = string.find(list, '^turn\t') and true end
  local moved, emptied = {}, {}
  for list in pairs(joined) do
    if length_of_list(list) > 0 then add_pair(moved, digits(now), list) else emptied[#emptied + 1] = list end
  end
  commit('ZADD', 'headway', moved)
  commit('ZREM', 'headway', emptied)
end

return gate
