-- Losses that no repair can undo. Health lists them.
local function note_damage(what, routine)
  local noted = tonumber(call('HGET', P .. 'damage', what)) or 0
  call('HSET', P .. 'damage', what, digits(now))
  -- Every beat finds the same loss, again each round until its indexes are mended.
  if math.abs(now - noted) > 60000 then emit('damage', routine, what) end
end

-- `input.epoch` is the store's birth as the caller last saw it. Any process that outlives a loss reports it.
local function detect_loss()
  if not input.epoch then return end
  local meta = call('HMGET', P .. 'meta', 'epoch', 'lost')
  if meta[1] == input.epoch or meta[2] == input.epoch then return end
  call('HSET', P .. 'meta', 'lost', input.epoch)
  note_damage('Redis lost its data; only what code and boot hooks declare comes back')
end
