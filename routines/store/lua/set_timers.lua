-- Repairs timers. A row is {id, entry, old slot, slot, problem}; a problem parks and flags the routine.
-- Returns the ids of those that were still as the caller saw them.
local done = {}
for _, row in ipairs(input.rows) do
  local id, entry, old, slot, problem = unpack(row)
  local score = call('ZSCORE', 'timers', id)
  local is_same_entry = problem or call('HGET', 'routines', id) == entry
  if is_same_entry and (score and tonumber(score)) == (old and tonumber(old)) then
    call('ZADD', 'timers', slot, id)
    wake_by(tonumber(slot))
    if not problem then
      call('HDEL', 'invalid', id)
    elseif call('HSET', 'invalid', id, problem) == 1 then
      emit('invalid', id, problem)
    end
    done[#done + 1] = id
  end
end
return done
