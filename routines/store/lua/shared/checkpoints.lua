-- A flow's checkpoint is in `progress` while its job is unfinished. If the job does not succeed, the checkpoint
-- is kept for a retry, in room of its own, so that history never takes what work needs.
--@include results
local function within_memory(bytes, part)
  local memory = redis.pcall('INFO', 'memory')  -- The user may lack the right to it.
  local most = type(memory) == 'string' and tonumber(string.match(memory, '\nmaxmemory:([1-9]%d*)')) or math.huge
  return math.min(bytes, most / part)
end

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
  if size > within_memory(Limit.LARGE_CHECKPOINTS, 10) then return false end
  call('SADD', 'large_progress', id)
  return true
end

-- Returns false if there is no room.
local function save_checkpoint(job, text)
  if not has_room_for(job.id, #text) then return false end
  job.saved = true
  commit('HSET', 'progress', {job.id, text})
  return true
end

-- Returns the bytes that are still kept.
local function drop_kept(id)
  local size, job = call('HSTRLEN', 'kept', id), job_by(id) or {}
  if size > 0 then size = size + (job.kept_results or 0) end
  if job.results then call('UNLINK', results_key(job)) end
  call('ZREM', 'kept:order', id)
  call('HDEL', 'kept', id)
  local total = call('HINCRBY', 'meta', 'kept_bytes', 0 - size)
  if call('EXISTS', 'kept') == 1 then return total end
  call('HDEL', 'meta', 'kept_bytes')
  return 0
end

-- Call it once the job has ended and stopped.
local function retire_checkpoint(job)
  if not job.saved then return end
  local text = job.state ~= State.SUCCEEDED and not job.completed and call('HGET', 'progress', job.id)
  call('HDEL', 'progress', job.id)
  job.saved, job.inherited, job.kept = nil, nil, text and true or nil
  local room = text and within_memory(Limit.KEPT_CHECKPOINTS, 20)
  job.kept_results = text and job.results and #text + (job.results_size or 0) or nil  -- It has the items again.
  local size = text and #text + (job.kept_results or 0)
  if not text or size > room then return drop_results(job) end
  local total = call('HINCRBY', 'meta', 'kept_bytes', size)
  call('HSET', 'kept', job.id, text)
  call('ZADD', 'kept:order', now, job.id)
  while total > room do
    local first = call('ZRANGE', 'kept:order', 0, 0)[1]
    total = first and drop_kept(first) or 0
  end
end
