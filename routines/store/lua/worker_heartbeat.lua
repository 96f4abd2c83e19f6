-- A worker's sign of life. `has_tasks` is whether the store has its list of tasks.
--@include heartbeat
note_heartbeat()
input.info.seen = now
call('HSET', 'workers', input.id, cjson.encode(input.info))
if input.tasks then call('HSET', 'worker_tasks', input.id, cjson.encode(input.tasks)) end
for queue, messages in pairs(input.received) do
  call('HINCRBY', 'received', queue, messages)
  call('HSET', 'moved', queue, digits(now))
end
return {epoch = call('HGET', 'meta', 'epoch'), has_tasks = call('HEXISTS', 'worker_tasks', input.id) == 1}
