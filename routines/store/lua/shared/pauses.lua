-- Pauses of everything ('*'), a routine ('r:') or an agent ('a:'), and the record of skipped slots.
-- A scope's record is its first pause. Those made over it are in `also`, and all are lifted at `until_`.
-- Lifted ones are kept for a while, in `earlier` once there is a new one, so that a beat that was away
-- skips the slots that fell within them.
--@include entry
local SCOPES = {'all', 'routine', 'agent'}
local NONE, any_pause = {}, nil
local known_pauses, last_skips = {}, {}

-- Returns one row for each pause in a scope's record, oldest first. `model/pauses.py` reads it likewise.
local function spans_of(record, scope, key)
  local spans = {}
  for _, pauses in ipairs(record and {record.earlier or {}, {record}, record.also or {}} or {}) do
    for _, pause in ipairs(pauses) do
      spans[#spans + 1] = {
        scope = scope, key = key, since = pause.since, until_ = pause.until_ or record.until_,
        by = pause.by, note = pause.note,
      }
    end
  end
  return spans
end

local function save_pauses(key, record)
  call('HSET', 'pauses', key, cjson.encode(record))
  any_pause, known_pauses[key] = true, nil
end

-- Returns false if the same person has the scope paused already, and has nothing new to say.
local function add_pause(key, new)
  local earlier, current = {}, {}
  for _, pause in ipairs(spans_of(decode(call('HGET', 'pauses', key)))) do
    if not pause.until_ and pause.by == new.by and (not new.note or new.note == pause.note) then return false end
    table.insert(pause.until_ and earlier or current, pause)
  end
  local position = #current + 1
  while position > 1 and current[position - 1].since > new.since do position = position - 1 end  -- An import's.
  table.insert(current, position, new)
  local record = table.remove(current, 1)
  if #current >= Limit.KEEP_PAUSES_IN_FORCE then table.remove(current, 1) end
  while #earlier > Limit.KEEP_PAUSES do table.remove(earlier, 1) end
  record.also, record.earlier = current[1] and current, earlier[1] and earlier
  save_pauses(key, record)
  return true
end

-- Returns the pauses that were in force at any time from `first` to `last`.
local function pauses_between(routine, agent, first, last)
  if any_pause == nil then any_pause = call('EXISTS', 'pauses') == 1 end
  if not any_pause then return NONE end
  local found = {}
  for position, key in ipairs({'*', 'r:' .. routine, 'a:' .. (agent or '')}) do
    known_pauses[key] = known_pauses[key] or spans_of(decode(call('HGET', 'pauses', key)), SCOPES[position], key)
    for _, pause in ipairs(known_pauses[key]) do
      if (pause.since or 0) <= last and (not pause.until_ or first < pause.until_) then found[#found + 1] = pause end
    end
  end
  return found
end

local function pause_over(routine, agent, moment)
  return pauses_between(routine, agent, moment, moment)[1]
end

local function is_agent_paused(agent)
  local pause = decode(call('HGET', 'pauses', 'a:' .. agent))
  return pause and not pause.until_
end

local function is_active(agent)
  return string.sub(call('HGET', 'agents', agent) or '0', 1, 1) == '1'
end

-- An agent that a sync has retired may be absent by mistake, so it is still owed its slots.
local function why_inactive(agent)
  return not is_active(agent) and (call('SISMEMBER', 'absent', agent) == 1 and Name.RETIRED or 'inactive')
end

local function are_same_pauses(these, those)
  for position = 1, math.max(#these, #those) do
    local this, that = these[position] or {}, those[position] or {}
    if this.scope ~= that.scope or this.since ~= that.since or this.by ~= that.by then return false end
  end
  return true
end

-- Consecutive skips for one reason share a record. It keeps the grid and the pauses, which may change later.
local function skip(routine, reason, first, last, slots, detail)
  local key, entry = 'skips:' .. routine, call('HGET', 'routines', routine)
  local agent = field_of(entry, Entry.AGENT)
  local pauses = reason == 'paused' and pauses_between(routine, agent, first, first)
    or reason == 'missed' and pauses_between(routine, agent, first, last)
    or {}
  while #pauses > Limit.KEEP_PAUSES do table.remove(pauses) end
  local new = {
    reason = reason, first = first, last = last, slots = slots, detail = detail, pauses = pauses[1] and pauses,
    agent = pauses[1] and agent ~= '' and agent or nil,
    gen = generation_of(entry), grid = field_of(entry, Entry.RECURRENCE), zones = field_of(entry, Entry.ZONES),
  }
  local record = last_skips[routine] or decode(call('LINDEX', key, 0))
  local is_next = record and record.reason == reason and record.detail == detail and record.last < first
    and record.gen == new.gen and record.agent == new.agent and are_same_pauses(record.pauses or {}, pauses)
  if is_next then
    local from, to = '[r:' .. routine .. '\t' .. digits(record.last + 1), '(r:' .. routine .. '\t' .. digits(first)
    is_next = call('ZLEXCOUNT', 'history', from, to) == 0
  end
  if is_next then
    new.first, new.slots = record.first, record.slots + slots
    call('LSET', key, 0, cjson.encode(new))
  else
    call('LPUSH', key, cjson.encode(new))
    call('LTRIM', key, 0, Limit.KEEP_SKIPS - 1)
  end
  last_skips[routine] = new
  call('PEXPIRE', key, settings.keep_jobs_for)
  count('skip:' .. reason, slots)
end
