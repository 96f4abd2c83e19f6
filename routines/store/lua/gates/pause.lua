-- A pause of its agent, its routine or everything holds a job until it is lifted. What a person asks for during a
-- pause passes that one. A fan-out does not wait for a child that its agent's pause holds.
--@include pauses waiting
local gate = {}

local function scope_holding(job)
  local pauses = pauses_between(job.routine, job.agent, math.huge, math.huge)
  local is_persons = job.trigger and job.trigger ~= Trigger.PASS and job.trigger ~= Trigger.ENQUEUE
  local asked = pauses[1] and is_persons and (job.parent and job_by(job.parent) or job)
  for position = #pauses, 1, -1 do  -- The agent's come last.
    if not asked or pauses[position].since > asked.created then return pauses[position].key end
  end
end

local function set_aside(child, is_aside)
  local parent = child.parent and is_aside ~= held(child, 'pause') and job_by(child.parent)
  if not parent then return end
  hold(child, 'pause', is_aside)
  touch(parent)
  parent.paused = nonzero((parent.paused or 0) + (is_aside and 1 or -1))
  if is_aside then settle_parent(parent) end
end

function gate.try(job)
  local scope = scope_holding(job)
  if not (scope or job.holds) then return nil end
  set_aside(job, scope and not job.item and scope == 'a:' .. (job.agent or '') or nil)
  if not scope then return nil end
  local list = 'pause\t' .. scope
  line_up(list, list)
  return list
end

function gate.release(job)
  set_aside(job, nil)
end

function gate.check() end

return gate
