-- A worker's sign of life. `has_tasks` is whether the store has its list of tasks.
--@include heartbeat
note_heartbeat()
input.info.seen = now
call('HSET', P .. 'workers', input.id, cjson.encode(input.info))
if input.tasks then call('HSET', P .. 'worker_tasks', input.id, cjson.encode(input.tasks)) end
bulk('SADD', 'served', input.info.queues)
for queue, messages in pairs(input.received) do
  call('HINCRBY', P .. 'received', queue, messages)
  call('HSET', P .. 'moved', queue, digits(now))
end
return {epoch = call('HGET', P .. 'meta', 'epoch'), has_tasks = call('HEXISTS', P .. 'worker_tasks', input.id) == 1}
