-- Advances each timer that is still at its slot and generation, and gives each of its slots a job or a reason.
-- Returns the jobs that the caller must send, as ids unless they may be packed. With `is_for_beats`, a beat sends them.
--@include admission deadlines tally sending
if input.sent then mark_sent(input.sent) end
local rows = input.rows
wakes_beats, caller_sends = input.is_for_beats, not input.is_for_beats and send_all
local ids = column(rows, 'id')
local slots, entries = bulk('ZMSCORE', 'timers', ids), bulk('HMGET', 'routines', ids)
local job_ids, locks = {}, {}
for _, row in ipairs(rows) do
  for position = 2, #row.runs, 2 do job_ids[#job_ids + 1] = row.runs[position] end
  if row.overlap ~= 'allow' then locks[#locks + 1] = row.id end
end
load_jobs(job_ids)
load_locks(locks)

local timers = {}

local function reason_against(row, slot)
  local pause = not row.is_once and pause_over(row.id, row.agent, slot)
  if pause then return 'paused', pause.note end
  local inactive = row.agent and why_inactive(row.agent)
  if inactive then return inactive, row.agent end
  if row.denied then
    extend_streak('rejected', row.id, 'denied: ' .. row.denied)
    return 'denied', row.denied
  end
  if row.kind == Kind.FLOW and row.overlap == 'allow' then
    local id = call('HGET', 'deferrals', row.id)
    if id and job_by(id) and jobs[id].state == State.DEFERRED then return 'deferred', id end
  end
end

local function run_slot(row, slot, id, zones)
  local reason, detail = reason_against(row, slot)
  if not reason then
    local job = new_job({
      id = id, kind = row.kind, routine = row.id, gen = row.gen, slot = slot, agent = row.agent, zones = zones,
      queue = row.queue, rank = row.rank, delay = row.jitter, due = row.jitter and now + row.jitter,
      overlap = row.overlap ~= 'allow' and (row.is_catching_up and 'wait' or row.overlap) or nil,
      is_catching_up = row.kind == Kind.SYSTEM and row.is_catching_up or nil,
    })
    entry_by_job[job] = row.entry
    -- A slot that is skipped needs no job. What is in a delayed one's way may have ended by its time, though,
    -- unless no worker is even starting it.
    local other = job.overlap and overlap_gate.obstacle(job)
    if not other or row.jitter and (other.attempt or now - other.since <= row.jitter) then
      admit(job)
      if job.state == State.DEFERRED and row.overlap == 'allow' then call('HSET', 'deferrals', row.id, id) end
      return true
    end
    reason, detail = 'overlap', other.id
  end
  skip(row.id, reason, slot, slot, 1, detail)
end

-- `max_runs` counts in each zone. Returns whether any has runs left.
local function run_local_slots(row)
  local has_runs = true
  for position, due in ipairs(row.zones) do
    local slot, id, zones = row.runs[2 * position - 1], row.runs[2 * position], {}
    local runs = row.max_runs and runs_by_zone(call('HGET', 'routines', row.id)) or {}
    for _, zone in ipairs(due) do
      if (runs[zone] or 0) < (row.max_runs or math.huge) then zones[#zones + 1] = zone end
    end
    if zones[1] and not jobs[id] and run_slot(row, slot, id, zones) and row.max_runs then
      has_runs = count_runs(row.id, zones, 1, row.max_runs)
      jobs[id].counted = jobs[id].waits_for and true
    end
  end
  return has_runs
end

for position, row in ipairs(rows) do
  local entry = entries[position]
  row.entry = entry
  suspect(row.id)
  local is_as_read = slots[position] == row.slot and entry and generation_of(entry) == row.gen
  if is_as_read and row.deadline then watch_slots(row.id, unpack(row.deadline)) end
  if is_as_read and row.zones then
    if (field_of(entry, Entry.ZONES) or '{}') == row.zones_read then
      if row.missed then skip(row.id, 'missed', unpack(row.missed)) end
      add_pair(timers, run_local_slots(row) and row.next or 'inf', row.id)
    end
  elseif is_as_read then
    local left = row.max_runs and row.max_runs - (tonumber(call('HGET', 'runs', row.id)) or 0) or math.huge
    if row.missed and left > 0 then skip(row.id, 'missed', unpack(row.missed)) end
    for run = 1, #row.runs, 2 do
      -- A slot's job already exists if the clock went back, or the slot was backfilled.
      if left > 0 and not jobs[row.runs[run + 1]] and run_slot(row, row.runs[run], row.runs[run + 1]) then
        left = left - 1
        note_run(row)
        if row.max_runs then
          call('HINCRBY', 'runs', row.id, 1)
          local job = jobs[row.runs[run + 1]]
          -- A job that must wait may yet be skipped, and then gives its run back.
          if job.waits_for then
            job.counted, job.next_slot = true, left == 0 and row.next or nil
          end
        end
      end
    end
    if row.polled then call('HSET', 'polled', row.id, row.polled) end
    add_pair(timers, left > 0 and row.next or 'inf', row.id)
  end
end
commit('ZADD', 'timers', timers)
local ready = {}
for _, job in ipairs(let_go) do
  if job.state == State.UNSENT then ready[#ready + 1] = policy_for(job).pack and as_ready(job) or job.id end
end
return ready
