-- Removes routines with all that is kept about them but their jobs' records. Returns those that existed.
-- `roster` retires code, unless a beat has come or gone since the caller looked.
-- `orphans` removes only what has no source: a timer with no entry, or a flow's entry with no flow.
-- `sync` retires those that its source owns. All else about them stays, until they are removed as orphans.
--@include entries streaks owners
if is_superseded() then return false end
if input.roster and (call('HGET', 'meta', 'roster') or '0') ~= input.roster then return {} end

local removed, gone, retires = {}, {}, input.roster or input.sync
for position, entry in ipairs(bulk('HMGET', 'routines', input.ids)) do
  local id = input.ids[position]
  local flow = flow_id(id)
  local has_source = flow and call('HEXISTS', 'flows', flow) == 1 or not flow and entry
  local is_anothers = input.sync and call('HEXISTS', owned_key('routines', input.sync[1]), id) == 0
  if not (input.orphans and has_source or is_anothers or is_edited(id)) then
    if retires then
      retire_timer(id, entry)  -- Its pause and its count of runs stay too: no deploy undoes them.
    else
      drop_field('pauses', 'r:' .. id)
      for _, hash in ipairs({'runs', 'waivers', 'overdue', 'excused', 'deadline_slots'}) do call('HDEL', hash, id) end
      call('ZREM', 'deadlines', id)
    end
    reindex_entry(id, entry, nil)
    -- Its unfinished jobs learn from this whether they are still owed: see shared/owed.lua.
    if entry then
      local removal = {since = now, gen = generation_of(entry), entry = retires and entry}
      removal.agent = field_of(entry, Entry.AGENT) ~= '' and field_of(entry, Entry.AGENT) or nil
      removal.flow = retires and flow and call('HGET', 'flows', flow) or nil
      call('HSET', 'removed', id, cjson.encode(removal))
    end
    if call('ZREM', 'timers', id) == 1 or entry or has_source then removed[#removed + 1] = id end
    call('SREM', 'code', id)
    gone[#gone + 1] = id
    if input.sync then
      call('ZADD', 'retired:routines', now, id)
    else
      call('SREM', 'have_seen', id)
      call('SREM', 'have_guests', id)
      call('UNLINK', 'skips:' .. id)
      call('UNLINK', 'seen:' .. id)
      if input.roster then call('PEXPIRE', 'memory:' .. id, Limit.KEEP_RETIRED) else call('UNLINK', 'memory:' .. id) end
    end
    for _, hash in ipairs({'routines', 'invalid', 'polled', 'forgotten', 'deferrals'}) do
      call('HDEL', hash, id)
    end
    for _, kind in ipairs({'rejected', 'failed', 'empty', 'enqueued'}) do clear_streak(kind, id) end
    if string.sub(id, 1, #Name.SYSTEM) == Name.SYSTEM then
      call('UNLINK', 'agent_streaks:' .. id)
      call('UNLINK', 'failing_agents:' .. id)
    end
    if flow then
      call('HDEL', 'flows', flow)
      call('ZREM', 'index', 'f:' .. flow)
    end
  end
end
disown('routines', gone)
return removed
