-- Pauses of everything ('*'), a routine ('r:') or an agent ('a:'), and the record of skipped slots.
local any_pause
local last_skips = {}

-- A lifted pause is kept for a while, so that a beat that was away skips the slots that fell within it.
local function pause_over(routine, agent, slot)
  if any_pause == nil then any_pause = call('EXISTS', 'pauses') == 1 end
  if not any_pause then return nil end
  for _, text in ipairs(call('HMGET', 'pauses', '*', 'r:' .. routine, 'a:' .. (agent or ''))) do
    local pause = decode(text)
    if pause and (not pause.until_ or (pause.since <= slot and slot < pause.until_)) then return pause end
  end
end

local function is_active(agent)
  return string.sub(call('HGET', 'agents', agent) or '0', 1, 1) == '1'
end

-- Consecutive skips for one reason share a record.
local function skip(routine, reason, first, last, slots, detail)
  local key = 'skips:' .. routine
  local record = last_skips[routine] or decode(call('LINDEX', key, 0))
  local is_next = record and record.reason == reason and record.detail == detail and record.last < first
  if is_next then
    local from, to = '[r:' .. routine .. '\t' .. digits(record.last + 1), '(r:' .. routine .. '\t' .. digits(first)
    is_next = call('ZLEXCOUNT', 'history', from, to) == 0
  end
  if is_next then
    record.last, record.slots = last, record.slots + slots
    call('LSET', key, 0, cjson.encode(record))
  else
    record = {reason = reason, first = first, last = last, slots = slots, detail = detail}
    call('LPUSH', key, cjson.encode(record))
    call('LTRIM', key, 0, Limit.KEEP_SKIPS - 1)
  end
  last_skips[routine] = record
  call('PEXPIRE', key, settings.keep_jobs_for)
  count('skip:' .. reason, slots)
end
