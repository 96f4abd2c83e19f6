-- The log of who changed what.
local function note_change(change)
  change.at = now
  call('LPUSH', 'audit', cjson.encode(change))
  call('LTRIM', 'audit', 0, Limit.KEEP_CHANGES - 1)
end
