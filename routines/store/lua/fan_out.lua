-- Gives a page of agents their children, and moves the parent's cursor.
-- A row is {agent, route, delay, is_gone, reason to skip}.
-- Returns {id, agent} for each child that the caller must send, or false to a superseded attempt.
--@include retries
local parent = held_job(input.id, input.token)
if not parent then return false end
local to_send, last_agent = {}, input.rows[#input.rows][1]
if parent.cursor == last_agent then return to_send end  -- The same call again, after its reply was lost.
touch(parent)

-- A retry is only for the agents that are still owed their run.
local rows, replaced = input.rows, {}
if parent.retry_of then
  local runs = runs_of(job_by(parent.retry_of))
  rows = {}
  for _, row in ipairs(input.rows) do
    local reason, last = why_not_owed(runs, row[1])
    if not reason then rows[#rows + 1], replaced[row[1]] = row, last end
  end
end
parent.cursor, parent.open, parent.children = last_agent, (parent.open or 0) + #rows, parent.children or {}
parent.stored_agents = input.stored_agents or nil

-- An earlier run's child that has no record yet needs one now, to be in this one's way.
local function record_earlier_children()
  for _, id in ipairs(call('ZRANGE', 'jobs:fanned', 0, 999)) do
    local earlier = job_by(id)
    -- Other zones' slots are for other agents. One that has moved meets its overlap when its turn comes.
    local is_alike = earlier and earlier.routine == parent.routine
      and not (earlier.zones and parent.zones and lock_of(earlier) ~= lock_of(parent))
    for share in pairs(is_alike and earlier.pending and earlier.shares or {}) do
      for _, row in ipairs(input.rows) do
        local child = call('ZREM', waiting_key(share), id .. '\t' .. row[1]) == 1 and record_child(share, id, row[1])
        if child then wait_in_share(child, now) end
      end
    end
  end
end

local is_exclusive = overlap_of(parent.routine) ~= 'allow'
if is_exclusive then
  record_earlier_children()
  local locks = {}
  for position, row in ipairs(input.rows) do locks[position] = parent.routine .. '\t' .. row[1] end
  load_locks(locks)
end

local waiting, order = {}, digits(parent.slot)
for _, row in ipairs(rows) do
  local agent, route, delay, is_gone, reason = unpack(row)
  local share = share_of(route, nil, parent.routine)
  local is_undisputed = not reason and delay == 0 and not (is_exclusive and holder_of(parent.routine .. '\t' .. agent))
  if is_undisputed and not parent.retry_of and (waiting[share] or not has_room(share)) then
    waiting[share] = waiting[share] or {}
    add_pair(waiting[share], order, parent.id .. '\t' .. agent)
  else
    local child = new_child(parent, agent, share)
    child.delay = delay > 0 and delay or nil
    local last, bar = replaced[agent], reason or parent.retry_of and why_barred(agent, input.stored_agents, is_gone)
    if last then
      touch(last)
      last.retried_as, child.retry_of = child.id, last.id
    end
    if bar then
      end_job(child, State.SKIPPED, bar)
    elseif clear_child(parent, child, math.max(parent.started + delay - now, 0)) and make_ready(child) then
      to_send[#to_send + 1] = {child.id, agent}
    end
  end
end
for share, members in pairs(waiting) do
  commit('ZADD', waiting_key(share), members)
  parent.pending, parent.shares = (parent.pending or 0) + #members / 2, parent.shares or {}
  parent.shares[share] = true
  list_share(share, now)
end
return to_send
