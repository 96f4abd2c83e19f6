-- The log of who changed what.
local function note_change(change)
  change.at = now
  if call('LPUSH', P .. 'audit', cjson.encode(change)) > 1000 then call('LTRIM', P .. 'audit', 0, 999) end
end
