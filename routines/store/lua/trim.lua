-- Deletes a page of the oldest records of one outcome that are past their age or count. Returns how many.
--@include jobs
local key = 'jobs:' .. input.state
local excess = math.max(call('ZCARD', key) - settings.keep_jobs, call('ZCOUNT', key, '-inf', now - settings.keep_jobs_for))
if excess <= 0 then return 0 end
local ids = call('ZRANGE', key, 0, math.min(excess, input.limit) - 1)
load_jobs(ids)
-- Deleting first lets the rest of the script write, even to a full Redis.
bulk('ZREM', key, ids)

local records, history = {}, {}
for _, id in ipairs(ids) do
  local job = jobs[id]
  suspect(nil, id)
  if job and job.state == input.state then
    local own, agents = history_of(job)
    records[#records + 1], history[#history + 1] = id, own
    history[#history + 1] = agents
    -- A routine that seldom runs keeps the gist of its last run, however busy the others are.
    if not job.parent and call('HEXISTS', 'routines', job.routine) == 1 then
      local last = decode(call('HGET', 'forgotten', job.routine))
      if not last or last[1] <= job.slot then
        call('HSET', 'forgotten', job.routine, cjson.encode({job.slot, job.state}))
      end
    end
  end
end
commit('HDEL', 'jobs', records)
commit('ZREM', 'history', history)
return #ids
