-- A slot that has come is owed: retiming or retiring its routine does not stop a job that exists.
--@include entry
local entries_read, removals_read, entry_by_job = {}, {}, {}

-- Returns the entry that a job runs by. If the job is no longer owed, returns nothing and the reason.
local function entry_for(job)
  local known = entry_by_job[job.parent or job]
  if known or job.kind == Kind.PASS or job.kind == Kind.CALL then return known end
  local routine = job.routine
  if entries_read[routine] == nil then entries_read[routine] = call('HGET', 'routines', routine) end
  local entry = entries_read[routine]
  if not entry or generation_of(entry) ~= job.gen then
    removals_read[routine] = removals_read[routine] or decode(call('HGET', 'removed', routine)) or {}
    local removal = removals_read[routine]
    entry = entry or removal.entry
    -- It may have been deleted and then made anew.
    if not entry or (not removal.entry and (job.gen or math.huge) <= (removal.gen or 0)) then
      return nil, 'the routine is no longer registered'
    end
  end
  local owner = job.kind ~= Kind.AGENT and field_of(entry, Entry.AGENT)
  if owner and owner ~= (job.agent or '') and not (job.is_guest and owner == '') then
    return nil, 'the routine has passed to another agent'
  end
  entry_by_job[job.parent or job] = entry
  return entry
end

local function flow_of(routine)
  return call('HGET', 'flows', flow_id(routine)) or (decode(call('HGET', 'removed', routine)) or {}).flow
end
