-- Gives the wait lists of a resource their turns. A turn lasts until a gate says that it `is_over`, and gives the list
-- its new `score`, or until a job is `stopped_by` a resource.
--@include children
-- Returns false if this resource has no room for the list's next job.
local function give_turn(resource, list, score, rival, is_least)
  local turn = {resource = resource, list = list, score = score, rival = rival or math.huge, is_least = is_least}
  local job = first_in(list)
  serving, budget = turn, budget - 1
  while job and budget > 0 and not (turn.is_over or turn.stopped_by) do
    advance(job)
    job = first_in(list)
  end
  serving = nil
  if not job or turn.stopped_by and turn.stopped_by ~= resource then
    call('ZREM', 'rota:' .. resource, list)
    if lined_up[list] == resource then lined_up[list] = nil end
  elseif turn.score ~= score then
    call('ZADD', 'rota:' .. resource, turn.score, list)
  end
  return not job or turn.stopped_by ~= resource
end

-- Goes on until a list is stopped. With `is_wanted`, it passes over such a one, and those that are not wanted.
local function serve(resource, is_wanted)
  local parent_id, name = string.match(resource, '^children\t([^\t]*)\t(.*)')
  if parent_id then
    suspect(nil, parent_id)
    return make_children(parent_id, name)
  end
  local queue, offset = string.match(resource, '^turn\t(.*)'), 0
  if queue then window_of(queue).size.was_served = true end
  while budget > 0 do
    local list, score, _, rival = unpack(call('ZRANGE', 'rota:' .. resource, offset, offset + 1, 'WITHSCORES'))
    if not list then return offset == 0 and drop_resource(resource) end
    local may_go_on = not is_wanted or is_wanted(list, offset)
    if may_go_on == nil then return end
    if not (may_go_on and give_turn(resource, list, tonumber(score), tonumber(rival), offset == 0)) then
      if not is_wanted then return end
      offset = offset + 1
    end
  end
  serve_by(resource, now)
end

local function serve_what_is_due()
  while budget > 0 do
    save_plans()
    local resources = oldest('resources', now, 20)
    if not resources[1] then return end
    for _, resource in ipairs(resources) do
      if budget <= 0 then return end
      call('ZADD', 'resources', 'XX', 'inf', resource)
      budget = budget - 5
      serve(resource)
      suspect(nil, nil)
    end
  end
end
