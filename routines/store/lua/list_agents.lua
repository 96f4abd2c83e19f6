-- Adds a page to a list of the agents that a fan-out is for, leaving out those that overlap or are not owed a retry.
-- A row is a `Listed`, as `store/fan_outs.py` declares it. Returns the list's totals, or false to a superseded attempt.
--@include endings erased retries
local parent = held_job(input.id, input.token)
if not parent then return false end
local list = agent_list(parent.id, input.name)
if list and list.number >= input.number then return {list.left or 0, list.overlapped} end  -- Its reply was lost.

local runs, locks, lines, overlapped = parent.retry_of and runs_of(job_by(parent.retry_of)), {}, {}, 0
for position, row in ipairs(input.overlap and input.rows or {}) do locks[position] = parent.routine .. '\t' .. row[1] end
load_locks(locks)

-- A pause that began after the slot, or falls on a one-time slot, holds the child instead.
local function is_skipped_for_pause(agent)
  for _, pause in ipairs(pauses_between(parent.routine, agent, math.huge, math.huge)) do
    if pause.scope == 'agent' and pause.since <= (parent.trigger and parent.created or parent.slot) then return true end
  end
end

local function overlaps(lock, ahead)
  local holder = holder_of(lock)
  if holder and input.overlap == 'replace' and not holder.stopping then
    end_job(holder, State.CANCELLED, 'replaced by job ' .. parent.id)
  end
  if input.overlap == 'replace' then return false end
  if holder and mends_the_past(holder) then
    ahead = ahead + (is_slot_waiting(lock) and 1 or 0)
  elseif holder then
    ahead = ahead + 1 + length_of_list('overlap\t' .. lock)
  end
  return ahead >= (input.overlap == 'buffer' and 2 or 1)
end

for position, row in ipairs(input.rows) do
  local agent, delay, reason, ahead, is_gone = unpack(row)
  if not (is_erased(agent, parent.started) or runs and why_not_owed(runs, agent, parent.makes_up)) then
    reason = reason or runs and why_barred(agent, input.stored_agents, is_gone)
      or not input.is_once and is_skipped_for_pause(agent) and 'paused'
    local does_overlap = not reason and input.overlap and (delay == 0 or ahead > 0) and overlaps(locks[position], ahead)
    -- Only so many jobs can be running, so an agent that is skipped for one gets a record that names it.
    local holder = does_overlap and holder_of(locks[position])
    if holder and holder.state == State.RUNNING then reason = 'overlap with job ' .. holder.id end
    if does_overlap and not reason then
      overlapped = overlapped + 1
    else
      lines[#lines + 1] = agent .. (reason and '\t\t' .. reason or delay > 0 and '\t' .. string.format('%d', delay) or '')
    end
  end
end
list = add_page(parent.id, input.name, {token = input.token, queue = input.queue, rank = input.rank, overlapped = 0}, lines)
list.number, list.overlapped = input.number, list.overlapped + overlapped
serve_by(list_resource(parent.id, input.name), now + settings.lease)
return {list.left or 0, list.overlapped}
