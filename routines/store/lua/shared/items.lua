-- Makes the children of a flow's parallel step as they can go. As in a fan-out, the first that must wait is the
-- list's `head`, and the rest are only a position.
--@include admission
-- Ids rise with the step and the item, so children are listed in order.
local function item_id(flow, list, item)
  local start = tonumber(string.sub(redis.sha1hex(flow.id), 1, 7), 16)
  return string.format('%08x', start + list.position * Limit.MOST_ITEMS + item) .. list.id_ending
end

local function make_item(flow, list)
  local item = list.offset
  list.offset, budget = item + 1, budget - 1
  if list.has_results and call('HEXISTS', results_key(flow), 'r' .. item) == 1 then return end
  flow.unmade, list.left = nonzero(flow.unmade - 1), list.left - 1
  local child = new_job({
    id = item_id(flow, list, item), kind = Kind.ITEM, routine = flow.routine, slot = flow.slot, gen = flow.gen,
    agent = flow.agent, is_guest = flow.is_guest, parent = flow.id, trigger = flow.trigger, step = list.step, item = item,
    queue = list.queue, rank = flow.rank, agent_list = ITEMS,
  })
  admit(child)
  if child.waits_for then list.head = child.id end
end

-- Cancels a page of the children of a flow that has ended. Returns whether there may be more.
local function stop_items(flow, list)
  if list.left > 0 then
    flow.children.cancelled = (flow.children.cancelled or 0) + list.left
    flow.open, flow.unmade, flow.dropped, list.left = flow.open - list.left, nil, list.left, 0
  end
  local prefix = 'p:' .. flow.id
  local places = call('ZRANGEBYLEX', 'history', '(' .. (list.checked or prefix .. '\t'), '(' .. prefix .. '\n', 'LIMIT', 0, 100)
  for _, place in ipairs(places) do
    local child = job_by(string.match(place, '[^\t]*$'))
    if child and UNFINISHED[child.state] then end_job(child, State.CANCELLED, flow.reason) end
    list.checked, budget = place, budget - 1
  end
  return #places == 100 and flow.open > 0
end

local function make_items(flow, list)
  local resource = list_resource(flow.id, ITEMS)
  touch(flow)
  if flow.state == State.FANNED then
    local head = list.head and job_by(list.head)
    if head and head.waits_for then return end
    list.head = nil
  end
  while flow.state == State.FANNED and list.left > 0 and list.offset < Limit.MOST_ITEMS do
    if budget <= 0 then return serve_by(resource, now) end
    make_item(flow, list)
    if list.head and list.left > 0 then return end
  end
  while not UNFINISHED[flow.state] and stop_items(flow, list) do
    if budget <= 0 then return serve_by(resource, now) end
  end
  drop_list(flow.id, ITEMS)
end
