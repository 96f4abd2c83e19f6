-- What the store keeps of enqueued jobs. `model/stored_job.py` describes the short record of a task for later.
local function record_of(text)
  local values = decode(text)
  if not (values and type(values[1]) == 'string' and tonumber(values[2]) and tonumber(values[3])) then return values end
  local job = {kind = Kind.CALL, trigger = Trigger.ENQUEUE, state = State.WAITING, waits_for = 'time', is_later = true}
  for position, name in ipairs(Job.LATER_FIELDS) do job[name] = values[position] or nil end
  job.routine, job.created = Name.TASK .. job.routine, job.slot - job.created
  job.due, job.since = job.slot, job.created
  return job
end

local function short_record(job)
  local values = {}
  for position, name in ipairs(Job.LATER_FIELDS) do values[position] = job[name] or false end
  values[1], values[3] = string.sub(job.routine, #Name.TASK + 1), job.slot - job.created
  while values[#values] == false do values[#values] = nil end
  return values
end

local function is_enqueued(job)
  return (job.trigger == Trigger.ENQUEUE or job.is_revived) and not job.parent
end

-- Counts the enqueued jobs that have not ended: in all ('*'), for each agent ('a:') and for each routine ('r:').
local count_enqueued
do
  local changes = {}

  function count_enqueued(job, change)
    if change == 0 or not is_enqueued(job) then return end
    for _, field in ipairs({'*', 'r:' .. tostring(job.routine), job.agent and 'a:' .. tostring(job.agent)}) do
      changes[field] = (changes[field] or 0) + change
    end
  end

  closers[#closers + 1] = function()
    local fields, counts, emptied = {}, {}, {}
    for field in pairs(changes) do fields[#fields + 1] = field end
    for position, stored in ipairs(bulk('HMGET', 'enqueued', fields)) do
      local field = fields[position]
      local total = (tonumber(stored) or 0) + changes[field]
      if total > 0 then add_pair(counts, field, total) else emptied[#emptied + 1] = field end
    end
    commit('HSET', 'enqueued', counts)
    commit('HDEL', 'enqueued', emptied)
  end
end
