-- Writes planned changes. Returns the ids whose entry is no longer what the plan saw.
-- A row is {id, old entry, anchor and body, is a new generation, slot, flow, is code}. A slot of false
-- keeps the timer; a flow of true asks only that the flow still exists.
--@include entries
local rows = input.rows
local stored = bulk('HMGET', 'routines', column(rows, 1))
local meta = call('HMGET', P .. 'meta', 'generation', 'format')
-- Following the clock keeps generations from repeating after a loss of data.
local generation = digits(math.max((tonumber(meta[1]) or 0) + 1, now))
local entries, timers, flows, index, written, renewed, stale = {}, {}, {}, {}, {}, {}, {}

for position, row in ipairs(rows) do
  local id, old, body, is_new, slot, flow, is_code = unpack(row)
  if stored[position] ~= old or (flow == true and call('HEXISTS', P .. 'flows', string.sub(id, 6)) == 0) then
    stale[#stale + 1] = id
  else
    local entry = (is_new and generation or string.match(old, '^[^\t]*')) .. '\t' .. body
    if is_code then
      if is_new then retire_timer(id, old) end
      call('HDEL', P .. 'retired', id .. '\t' .. string.match(body, '^[^\t]*\t([^\t]*)'))
      call('SADD', P .. 'code', id)
    elseif is_new and old then
      renewed[#renewed + 1] = id
    end
    reindex_entry(id, old, entry)
    written[#written + 1] = id
    entries[#entries + 1] = id
    entries[#entries + 1] = entry
    if slot then
      timers[#timers + 1] = slot
      timers[#timers + 1] = id
      wake_by(tonumber(slot))
    end
    if flow then
      index[#index + 1] = '0'
      index[#index + 1] = 'f:' .. string.sub(id, 6)
    end
    if flow and flow ~= true then
      flows[#flows + 1] = string.sub(id, 6)
      flows[#flows + 1] = flow
    end
  end
end

call('HSET', P .. 'meta', 'generation', generation, 'format', meta[2] or input.format)
bulk('HSET', 'routines', entries)
bulk('ZADD', 'timers', timers)
bulk('HSET', 'flows', flows)
bulk('ZADD', 'index', index)
bulk('HDEL', 'invalid', written)
bulk('HDEL', 'runs', renewed)
return stale
