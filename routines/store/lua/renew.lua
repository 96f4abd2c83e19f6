-- A worker has these jobs' messages, so they are not lost. With `worker`, it is running them: their leases
-- are renewed too, unless another worker has taken them over.
--@include jobs
local by_index = {}
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job and job.state == State.QUEUED and job.queue then
    by_index[index_of(job)] = by_index[index_of(job)] or {}
    add_pair(by_index[index_of(job)], digits(now), id)
  elseif job and job.state == State.RUNNING and job.worker == input.worker then
    by_index['jobs:running'] = by_index['jobs:running'] or {}
    add_pair(by_index['jobs:running'], digits(now + settings.lease), id)
  end
end
for index, marks in pairs(by_index) do commit('ZADD', index, marks) end

for _, index in ipairs(input.worker and {'packs', 'stopping'} or {}) do
  if call('EXISTS', index) == 1 then call('ZADD', index, 'XX', unpack(scored(now + settings.lease, input.ids))) end
end
