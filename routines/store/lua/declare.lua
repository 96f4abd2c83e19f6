-- Writes planned changes. For each routine that is not as the plan took it to be, returns what is stored.
-- A row is {id, old entry, anchor and body, is a new generation, slot, flow, is code, old flow, differences}.
-- A slot of false keeps the timer; a flow of true asks only that the flow still exists; an old flow must be the stored one.
-- With `by`, each write is noted in the audit log. With `is_guess`, the plan only assumed that nothing is stored.
--@include entries audit damage disabled zones owners
if is_superseded() then return false end
local rows = input.rows
local stored = bulk('HMGET', 'routines', column(rows, 1))
local meta = call('HMGET', 'meta', 'generation', 'format')
-- Following the clock keeps generations from repeating after a loss of data.
local generation = digits(math.max((tonumber(meta[1]) or 0) + 1, now))
local entries, timers, flows, index, written, renewed, stale = {}, {}, {}, {}, {}, {}, {}
local has_deadlines = rows[1] and call('EXISTS', 'deadlines') == 1

for position, row in ipairs(rows) do
  local id, old, body, is_new, slot, flow, is_code, old_flow, differences = unpack(row)
  local is_stale = stored[position] ~= old
    or (flow == true and call('HEXISTS', 'flows', flow_id(id)) == 0)
    or (old_flow and call('HGET', 'flows', flow_id(id)) ~= old_flow)
    or (input.is_guess and call('ZSCORE', 'timers', id))
  if is_stale then
    local stored_flow = flow and call('HGET', 'flows', flow_id(id))
    stale[#stale + 1] = {id, stored[position], call('ZSCORE', 'timers', id), stored_flow}
  elseif not is_edited(id) then
    if input.by then
      local outcome = not old and 'created' or is_new and 'rescheduled' or 'updated'
      note_change({by = input.by, action = 'routine ' .. outcome, target = id, detail = differences or nil})
    end
    local entry = (is_new and generation or field_of(old, Entry.GENERATION)) .. '\t' .. body
    if is_code then
      local recurrence = field_of(entry, Entry.RECURRENCE)
      if is_new then retire_timer(id, old) end
      call('HDEL', 'retired', id .. '\t' .. recurrence)
      -- A timer from elsewhere took its place. Beats then declare again, and so learn the phase to restore.
      if is_new and old and field_of(old, Entry.RECURRENCE) == recurrence then
        call('HINCRBY', 'meta', 'roster', 1)
      end
      call('SADD', 'code', id)
      if is_local(entry) then
        entry = with_zones_in_use(entry, old)
        call('SADD', 'local', id)
      end
      call('PERSIST', 'memory:' .. id)
    elseif is_new and old then
      renewed[#renewed + 1] = id
    end
    if input.sync and not old then call('HDEL', 'retired', id .. '\t' .. field_of(entry, Entry.RECURRENCE)) end
    if old and is_disabled(old) and (is_new or not is_disabled(entry)) then note_disabled_slots(id, old) end
    if old and has_deadlines then call('ZADD', 'deadlines', 'XX', digits(now), id) end  -- Its own may have changed.
    reindex_entry(id, old, entry)
    written[#written + 1] = id
    add_pair(entries, id, entry)
    if slot then
      add_pair(timers, slot, id)
      wake_by(tonumber(slot))
    end
    if flow then add_pair(index, '0', 'f:' .. flow_id(id)) end
    if flow and flow ~= true then add_pair(flows, flow_id(id), flow) end
  end
end

if #written == 0 then return stale end
detect_loss()  -- A beat may repair an empty store before its next heartbeat, and die in between.
commit('HSET', 'meta', {'generation', generation, 'format', meta[2] or Limit.STORE_FORMAT})
commit('HSET', 'routines', entries)
commit('ZADD', 'timers', timers)
commit('HSET', 'flows', flows)
commit('ZADD', 'index', index)
commit('HDEL', 'invalid', written)
commit('HDEL', 'runs', renewed)
return stale
