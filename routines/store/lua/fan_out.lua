-- Creates one page of a parent's children and moves its cursor. A row is {job id, agent, delay}.
-- Returns the ids of those that the caller must send, or false to a superseded attempt.
--@include admission
local parent = held_job(input.id, input.token)
if not parent then return false end
touch(parent)
parent.cursor, parent.open, parent.children = input.rows[#input.rows][2], parent.open or 0, parent.children or {}

local locks, to_send = {}, {}
for position, row in ipairs(input.rows) do locks[position] = parent.routine .. '\t' .. row[2] end
if input.overlap ~= 'allow' then load_locks(locks) end
load_jobs(column(input.rows, 1))

for _, row in ipairs(input.rows) do
  local id, agent, delay = unpack(row)
  if not jobs[id] then
    local child = new_job({
      id = id, kind = Kind.AGENT, routine = parent.routine, slot = parent.slot, agent = agent, parent = parent.id,
      trigger = parent.trigger, delay = delay > 0 and delay or nil,
    })
    parent.open = parent.open + 1
    -- A manual run of a paused routine runs, but never for a paused agent.
    local is_paused = pause_over(parent.routine, agent, now)
    if is_paused and parent.trigger then
      local pause = decode(call('HGET', 'pauses', 'a:' .. agent))
      is_paused = pause and not pause.until_
    end
    if is_paused then
      end_job(child, State.SKIPPED, 'paused')
    else
      local wait = math.max(parent.started + delay - now, 0)
      local verdict, holder = admit(child, input.overlap, wait, parent.trigger or parent.patient)
      if verdict == 'send' then to_send[#to_send + 1] = id end
      if holder then end_job(child, State.SKIPPED, 'overlap with job ' .. holder.id) end
    end
  end
end
return to_send
