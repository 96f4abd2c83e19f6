-- From now on, jobs are marked for the archive as they end. Those on record already are marked a page at a time,
-- and again for a new database. Returns whether any are left.
local opened, birth, cursor = unpack(call('HMGET', 'archive', 'opened', 'birth', 'cursor'))
if not opened then call('HSET', 'archive', 'opened', digits(now)) end
if not opened or birth and input.birth and birth ~= input.birth then cursor = '0' end
if input.birth and birth ~= input.birth then call('HSET', 'archive', 'birth', input.birth) end
if not cursor then return false end

local page = call('HSCAN', 'jobs', cursor, 'COUNT', 1000)
local ids = {}
for position = 1, #page[2], 2 do ids[#ids + 1] = page[2][position] end
commit('ZADD', 'unarchived', scored(digits(now), ids))
if page[1] == '0' then call('HDEL', 'archive', 'cursor') else call('HSET', 'archive', 'cursor', page[1]) end
return page[1] ~= '0'
