-- A worker's sign of life: renews its leases, and vouches for the messages that it has prefetched.
--@include jobs pulse
note_pulse()
input.info.seen = now
call('HSET', P .. 'workers', input.id, cjson.encode(input.info))
if input.tasks then call('HSET', P .. 'worker_tasks', input.id, cjson.encode(input.tasks)) end
bulk('SADD', 'served', input.info.queues)
for queue, messages in pairs(input.received) do
  call('HINCRBY', P .. 'received', queue, messages)
  call('HSET', P .. 'moved', queue, digits(now))
end

for _, ids in ipairs({input.active, input.held}) do
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job.state == 'queued' then
      call('ZADD', P .. index_of(job), now, id)
    elseif job and job.state == 'running' and ids == input.active and job.worker == input.info.name then
      call('ZADD', P .. 'jobs:running', now + input.lease, id)
    end
  end
end
return call('HEXISTS', P .. 'worker_tasks', input.id) == 1
