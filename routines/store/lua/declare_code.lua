-- A beat tells the store what its code says of limits, and which of its steps and system schedules are async.
-- A limit that no beat has declared for `routines_target_wait` is abandoned, and its jobs are rejected.
--@include waiting
local stored, old_limits, records = call('HGETALL', 'limit_sizes'), {}, {}
for position = 1, #stored, 2 do old_limits[stored[position]] = decode(stored[position + 1]) or {seen = 0} end

for name, limit in pairs(input.limits) do
  local old = old_limits[name] or {}
  if old.running ~= limit.running or old.starts ~= limit.starts or old.period ~= limit.period then
    serve_by('limit\t' .. name .. '\t', now)
  end
  limit.seen, old_limits[name] = now, nil
  add_pair(records, name, cjson.encode(limit))
end
for name, old in pairs(old_limits) do
  local resource = 'limit\t' .. name .. '\t'
  if now - old.seen >= settings.target_wait + Limit.KEEP_RETIRED then
    call('HDEL', 'limit_sizes', name)
  elseif now - old.seen < settings.target_wait then
    serve_by(resource, old.seen + settings.target_wait)
  elseif not old.is_abandoned then
    add_pair(records, name, cjson.encode({seen = old.seen, is_abandoned = true}))
    serve_by(resource, now)
  end
end
commit('HSET', 'limit_sizes', records)
commit('HSET', 'meta', {'async_code', cjson.encode(input.async_code)})
