-- Settles the items that a pass has leased, and leases up to `want` more as {id, JSON, attempt}.
-- Returns false to a superseded pass.
--@include passes damage
local job = held_job(input.id, input.token)
if not job then return false end
local name = input.name
local function key(part) return backlog_key(name, part) end

bulk('SREM', key('leased'), input.done)
commit('HDEL', key('items'), input.done)
commit('HDEL', key('tries'), input.done)
for _, failure in ipairs(input.failed) do
  local id, reason, delay = unpack(failure)
  if call('SREM', key('leased'), id) == 1 then fail_item(name, id, reason, input.attempts, delay) end
end
for _, snooze in ipairs(input.snoozed) do
  if call('SREM', key('leased'), snooze[1]) == 1 then wait_again(name, snooze[1], now + snooze[2]) end
end
-- What is left was never begun, so it goes back to the front.
local unhandled = call('SMEMBERS', key('leased'))
for _, id in ipairs(unhandled) do wait_again(name, id, 0) end
bulk('SREM', key('leased'), unhandled)
if #input.done > 0 then count('item:done', #input.done) end
if #input.done + #input.failed > 0 then call('HSET', key('state'), 'moved', digits(now)) end

local ids = input.want > 0 and oldest(key('ready'), now, input.want) or {}
local items, tries = bulk('HMGET', key('items'), ids), bulk('HMGET', key('tries'), ids)
local leased, taken_ids, gone = {}, {}, {}
for position, id in ipairs(ids) do
  -- An item with a past is leased alone, so that it is known to be the cause if the worker dies.
  if tries[position] and #leased > 0 then break end
  local dedupe_key, item = string.match(items[position] or '', '^([^\t]*)\t(.*)')
  if item then
    if dedupe_key ~= '' and call('HGET', key('keys'), dedupe_key) == id then
      call('HDEL', key('keys'), dedupe_key)
    end
    taken_ids[#taken_ids + 1] = id
    leased[#leased + 1] = {id, item, ((decode(tries[position]) or {}).count or 0) + 1}
    if tries[position] then break end
  else
    gone[#gone + 1] = id
  end
end
commit('ZREM', key('ready'), taken_ids)
commit('ZREM', key('ready'), gone)
commit('SADD', key('leased'), taken_ids)
if #gone > 0 then note_damage('backlog items were deleted from the store', job.routine) end
return leased
