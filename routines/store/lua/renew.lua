-- A worker has these jobs' messages, so they are not lost. With `worker`, it is running them: their leases
-- are renewed too, unless another worker has taken them over.
--@include jobs
local marks = scored(digits(now), input.ids)
for _, queue in ipairs(call('SMEMBERS', 'queues')) do
  local key = 'jobs:queued:' .. queue
  if call('EXISTS', key) == 1 then call('ZADD', key, 'XX', unpack(marks)) end
end

if input.worker then
  if call('EXISTS', 'packs') == 1 then
    call('ZADD', 'packs', 'XX', unpack(scored(now + settings.lease, input.ids)))
  end
  if call('EXISTS', 'stopping') == 1 then
    for _, id in ipairs(input.ids) do call('ZADD', 'stopping', 'XX', now + settings.lease, id) end
  end
  for position, lease in ipairs(bulk('ZMSCORE', 'jobs:running', input.ids)) do
    local job = lease and job_by(input.ids[position])
    if job and job.state == State.RUNNING and job.worker == input.worker then
      call('ZADD', 'jobs:running', now + settings.lease, job.id)
    end
  end
end
