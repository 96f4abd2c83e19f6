-- Renews a lease and saves what a next attempt resumes from. Returns false to a superseded attempt.
--@include jobs
local function has_room_for(id, size)
  if size <= Limit.SMALL_CHECKPOINT then return true end
  -- Sizes are read afresh, so that nothing else has to keep a total right.
  for _, other in ipairs(call('SMEMBERS', 'large_progress')) do
    local held = other == id and 0 or call('HSTRLEN', 'progress', other)
    if held > Limit.SMALL_CHECKPOINT then
      size = size + held
    elseif other ~= id then
      call('SREM', 'large_progress', other)
    end
  end
  local memory = redis.pcall('INFO', 'memory')  -- The user may lack the right to it.
  local most = type(memory) == 'string' and tonumber(string.match(memory, '\nmaxmemory:([1-9]%d*)')) or math.huge
  if size > math.min(Limit.LARGE_CHECKPOINTS, most / 10) then return false end
  call('SADD', 'large_progress', id)
  return true
end

local job = held_job(input.id, input.token)
if not job or job.state ~= State.RUNNING then return false end
call('ZADD', 'jobs:running', now + settings.lease, job.id)
if input.progress_made then
  touch(job)
  job.progress = input.progress_made
end
if input.progress then
  touch(job)
  job.steps = input.steps
  if has_room_for(job.id, #input.progress) then
    job.saved, job.excused = true, job.attempt > 1 and job.attempt - 1 or nil
    commit('HSET', 'progress', {job.id, input.progress})
  else
    emit('unsaved', job.routine, 'large checkpoints are at their limit, so a retry would repeat this step', job.id)
  end
end
return true
