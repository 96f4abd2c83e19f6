-- A worker's sign of life. Its tasks and queues are sent only if the store lacks them. Returns whether it has them.
--@include heartbeat
note_heartbeat()
input.info.seen = now
call('HSET', 'workers', input.id, cjson.encode(input.info))
if input.tasks then call('HSET', 'worker_tasks', input.id, input.tasks) end
if input.queues then call('HSET', 'worker_queues', input.id, input.queues) end
local queues, totals, moments = column(input.received, 1), {}, {}
for position, before in ipairs(bulk('HMGET', 'received', queues)) do
  add_pair(totals, queues[position], (tonumber(before) or 0) + input.received[position][2])
  add_pair(moments, queues[position], digits(now))
end
commit('HSET', 'received', totals)
commit('HSET', 'moved', moments)
local is_known = call('HEXISTS', 'worker_tasks', input.id) + call('HEXISTS', 'worker_queues', input.id) == 2
return {epoch = call('HGET', 'meta', 'epoch'), is_known = is_known}
