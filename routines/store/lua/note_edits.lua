-- Keeps a sync that is under way from writing these ids, as it may have read them before they were edited.
local source = {of = input.of, edit_at = input.edit_at, serial = now}
call('HSETNX', 'sources', input.source, cjson.encode(source))  -- It can own rows before its first sync.
commit('SADD', 'edited:' .. input.source, input.ids)
