-- Makes a fan-out's children as they can go. The first that must wait for something that all of them need is its
-- list's `head`, and the rest get no record until it has gone on.
--@include admission items retries
local MOST_WITH_PERMITS = 500

local function holds_up_the_rest(child)
  if not (child and child.waits_for) then return false end
  -- While this one waits for its turn, the next must be there to ask for a permit, or a later slot's would get it.
  local parent = held(child, 'limits') and job_by(child.parent)
  if parent and parent.open - (parent.unmade or 0) < MOST_WITH_PERMITS then return false end
  return not (string.find(child.waits_for, '^overlap\t') or string.find(child.waits_for, '\ta:' .. child.agent .. '\n', 1, true))
end

-- A retry is only for agents that are still owed their run, which may have changed since they were listed.
local function take_place_of_earlier(parent, child)
  local is_settled, last = why_not_owed(runs_of(job_by(parent.retry_of)), child.agent, parent.makes_up)
  if last and not is_settled then
    touch(last)
    last.retried_as, child.retry_of = child.id, last.id
  end
  return not is_settled
end

local function make_child(parent, name, list, agent, delay, reason)
  local child = {
    id = as_job_id(parent.id .. '\t' .. agent), kind = Kind.AGENT, routine = parent.routine, slot = parent.slot,
    agent = agent, parent = parent.id, trigger = parent.trigger, delay = delay, queue = list.queue, rank = list.rank,
  }
  parent.unmade, list.left = nonzero((parent.unmade or 1) - 1), list.left - 1
  local is_blank = string.byte(agent) == 32  -- It has been erased.
  if is_blank or parent.retry_of and not take_place_of_earlier(parent, child) then
    parent.open = parent.open - 1
    return settle_parent(parent)
  end
  new_job(child)
  if parent.state == State.CANCELLED then return end_job(child, parent.state, parent.reason) end
  if reason ~= '' then return end_job(child, State.SKIPPED, reason) end
  -- Overlap was judged at the slot, unless the agent's time is later. Waiting must not change that.
  local overlap = policy_for(child).overlap or Default.OVERLAP
  if overlap ~= 'allow' then child.overlap = delay and not parent.is_catching_up and overlap or 'wait' end
  child.due, child.agent_list = delay and parent.started + delay, name
  admit(child)
  if holds_up_the_rest(child) then list.head = child.id end
end

-- Goes through some more lines of the first page.
local function make_some(parent, name, list, most)
  local text, rows, locks, offset = first_page(list), {}, {}, list.offset
  while #rows < most do
    local agent, delay, reason, next_line = string.match(text, '^([^\t\n]*)\t?(%d*)\t?([^\n]*)\n()', offset)
    if not agent then break end
    rows[#rows + 1], locks[#locks + 1], offset = {agent, tonumber(delay), reason, next_line}, parent.routine .. '\t' .. agent, next_line
  end
  load_locks(locks)
  touch(parent)
  for _, row in ipairs(rows) do
    make_child(parent, name, list, row[1], row[2], row[3])
    list.offset, budget = row[4], budget - 1
    if list.head then break end
  end
  if list.offset > #text then drop_first_page(list) end
end

local function make_children(parent_id, name)
  local list, parent, resource = agent_list(parent_id, name), job_by(parent_id), list_resource(parent_id, name)
  if not list then return drop_resource(resource) end
  if parent and name == ITEMS then return make_items(parent, list) end
  if parent and list.token and parent.token == list.token then return serve_by(resource, now + settings.lease) end
  -- An attempt that broke off while it listed the agents leaves lists that count for nothing.
  local is_void = not parent or list.is_replaced or list.token and list.token ~= parent.listed_by
  if not is_void and parent.state ~= State.CANCELLED and list.head and holds_up_the_rest(job_by(list.head)) then return end
  list.head = nil
  local most = 2
  while list.pages ~= '' and not list.head do
    if budget <= 0 then return serve_by(resource, now) end
    if is_void then
      drop_first_page(list)
      budget = budget - 1
    else
      make_some(parent, name, list, math.min(most, budget))
      most = math.min(most * 4, 100)
    end
  end
  if list.pages == '' then drop_list(parent_id, name) end
end

-- Admits a job that waited, and then the children that stood behind it.
local function advance(job)
  local name = job.waits_for and job.agent_list
  suspect(nil, job.id)
  admit(job)
  budget = budget - 1
  if name then
    suspect(nil, job.parent)
    make_children(job.parent, name)
  end
  suspect(nil, nil)
end
