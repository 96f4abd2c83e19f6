-- Deletes some of the pages of rolls that are past their age, or beyond the `most` recently used. Returns how many.
local excess = math.max(call('ZCARD', 'rolls:used') - input.most, call('ZCOUNT', 'rolls:used', '-inf', now - settings.keep_jobs_for))
local names = excess > 0 and call('ZRANGE', 'rolls:used', 0, math.min(excess, 200) - 1) or {}
commit('ZREM', 'rolls:used', names)
commit('HDEL', 'rolls', names)
return #names
