-- Tenants may each have a queue, and only those with jobs are worth the watchdog's look.
for _, queue in ipairs(input.queues) do
  if call('EXISTS', 'jobs:queued:' .. queue) == 0 then call('SREM', 'queues', queue) end
end
