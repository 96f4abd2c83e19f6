-- Losses that no repair can undo. Health lists them.
local function note_damage(what, routine)
  local noted = tonumber(call('HGET', 'damage', what)) or 0
  call('HSET', 'damage', what, digits(now))
  -- Every beat finds the same loss, again each round until its indexes are mended.
  if math.abs(now - noted) > 60000 then emit('damage', routine, what) end
end

local function note_loss()
  note_damage('Redis lost its data; only what code, sources and boot hooks declare comes back')
end

-- The caller passes the store's birth as it last saw it. Any process that outlives a loss reports it.
local function detect_loss()
  local known_epoch = ARGV[4]
  if known_epoch == '' then return end
  local meta = call('HMGET', 'meta', 'epoch', 'lost')
  if meta[1] == known_epoch or meta[2] == known_epoch then return end
  call('HSET', 'meta', 'lost', known_epoch)
  note_loss()
end
