-- A fan-out's children. One that has to wait its turn is only a member "parent<TAB>agent" of its share,
-- and gets its record when its turn comes.
--@include admission
local overlaps = {}

local function child_id(parent_id, agent)
  return as_job_id(parent_id .. '\t' .. agent)
end

local function overlap_of(routine)
  overlaps[routine] = overlaps[routine] or policy_of(routine).overlap or Default.OVERLAP
  return overlaps[routine]
end

local function reason_to_skip(parent, agent)
  if not pause_over(parent.routine, agent, now) then return nil end
  -- A manual run of a paused routine runs, but never for a paused agent.
  return (not parent.trigger or is_agent_paused(agent)) and 'paused' or nil
end

local function new_child(parent, agent, share, id)
  return new_job({
    id = id or child_id(parent.id, agent), kind = Kind.AGENT, routine = parent.routine, slot = parent.slot,
    agent = agent, parent = parent.id, trigger = parent.trigger, share = share,
  })
end

-- Applies pauses, overlap and any delay to a new child. Returns whether it is free to go.
local function clear_child(parent, child, delay)
  local reason = reason_to_skip(parent, child.agent)
  local is_free, holder
  if not reason then
    is_free, holder = clear(child, overlap_of(parent.routine), delay, parent.trigger or parent.patient)
    reason = holder and 'overlap with job ' .. holder.id
  end
  if reason then end_job(child, State.SKIPPED, reason) end
  return is_free
end

-- Gives a waiting member its record, and returns the child if it is free to go. The caller removes the member.
local function record_child(share, parent_id, agent, id)
  local parent = job_by(parent_id)
  if not parent then return nil end
  touch(parent)
  parent.pending = parent.pending > 1 and parent.pending - 1 or nil
  local child = new_child(parent, agent, share, id)
  if parent.state == State.CANCELLED then
    end_job(child, State.CANCELLED, parent.reason)
  elseif parent.stored_agents and not is_active(agent) then
    end_job(child, State.SKIPPED, 'inactive')
  elseif clear_child(parent, child, 0) then
    return child
  end
end
