-- How much of a queue's workers' time each wait list has had. The least goes next, so a rota's scores are these.
-- An agent's weight divides what it is charged.
-- Only what is had while others wait counts: the sums are dropped once nothing does.
--@include windows
local FRONT = -2 ^ 50  -- Scores below zero are newcomers', in order of arrival.
local charges, weights = {}, {}

local function charges_of(window)
  charges[window] = charges[window] or {}
  return charges[window]
end

local function charge_of(window, list)
  local known = charges_of(window)
  known[list] = known[list] or tonumber(call('ZSCORE', 'charges:' .. window.queue, list)) or window.floor
  return known[list]
end

local function charge(window, list, amount)
  if not is_awaited(window.resource) then return end
  weights[list] = weights[list] or tonumber(call('HGET', 'agent_weights', string.match(list, '\ta:(.*)') or '')) or 1
  charges_of(window)[list] = math.max(charge_of(window, list) + amount / weights[list], 0)
end

-- A list that had nothing waiting goes first, once, and starts level with the least. One that has had more than
-- that loses the right while newcomers leave no room for the rest.
local function score_on_arrival(window, list)
  local had = charge_of(window, list)
  charges_of(window)[list] = math.max(had, window.floor)
  return (had <= window.floor or now - window.served < 1000) and FRONT + now or had
end

closers[#closers + 1] = function()
  for queue, window in pairs(windows) do
    local rota, lists, sums, scores = 'rota:' .. window.resource, {}, {}, {}
    for list, sum in pairs(is_awaited(window.resource) and charges[window] or {}) do
      lists[#lists + 1] = list
      add_pair(sums, sum, list)
    end
    for position, score in ipairs(bulk('ZMSCORE', rota, lists)) do
      if score and tonumber(score) >= 0 then add_pair(scores, sums[2 * position - 1], lists[position]) end
    end
    local key = 'charges:' .. queue
    if window.size.was_served and is_awaited(window.resource) then
      commit('ZREM', key, oldest(key, '(' .. window.floor, Limit.JOBS_PER_SCRIPT))  -- They would start level anyway.
    elseif window.size.was_served then
      call('UNLINK', key)
    end
    commit('ZADD', key, sums)
    commit('ZADD', rota, scores)
  end
end
