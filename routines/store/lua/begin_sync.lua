-- Supersedes the source's earlier syncs, and answers the requests made so far. Returns the new serial.
local latest = (decode(call('HGET', 'sources', input.source)) or {}).serial or 0
-- Following the clock keeps serials from repeating after a loss of data.
local serial = math.max(latest + 1, now)
call('HSET', 'sources', input.source, cjson.encode({of = input.of, edit_at = input.edit_at, serial = serial}))
call('HDEL', 'sync_requests', input.source)
call('UNLINK', 'edited:' .. input.source)  -- This sync will read those edits.
return serial
