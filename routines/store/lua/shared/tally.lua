-- Counts the runs that django-celery-beat's table has yet to be told of, as "count last generation" by id.
local ran = {}

local function note_run(row)
  ran[#ran + 1] = row
end

closers[#closers + 1] = function()
  if #ran == 0 or call('HEXISTS', 'routines', Name.SOURCE .. Name.DJANGO_SOURCE) == 0 then return end
  local ids, counts, tallies, moment = column(ran, 'id'), {}, {}, digits(now)
  local owned, stored = bulk('HMGET', 'owned:routines:' .. Name.DJANGO_SOURCE, ids), bulk('HMGET', 'tallies', ids)
  for position, row in ipairs(ran) do
    if owned[position] or row.kind == Kind.BEAT then
      counts[row.id] = (counts[row.id] or tonumber(string.match(stored[position] or '', '^%d+')) or 0) + 1
      add_pair(tallies, row.id, counts[row.id] .. ' ' .. moment .. ' ' .. digits(row.gen))
    end
  end
  commit('HSET', 'tallies', tallies)
end
