-- Deletes the records of those of `ids` that are in an ended `state`, with all that is kept about them.
--@include checkpoints
local gists = {}

local function forget_jobs(state, ids)
  load_jobs(ids)
  -- Deleting first lets the rest of the script write, even to a full Redis.
  commit('ZREM', 'jobs:' .. state, ids)
  local records, history, latest = {}, {}, {}
  for _, id in ipairs(ids) do
    local job = jobs[id]
    suspect(nil, id)
    if job and job.state == state then
      if job.kept then drop_kept(id) end
      if job.saved then call('HDEL', 'progress', id) end  -- It was still stopping.
      local own, agents = history_of(job)
      records[#records + 1], history[#history + 1] = id, own
      history[#history + 1] = agents
      if not job.parent and job.slot >= (latest[job.routine] or job).slot then latest[job.routine] = job end
    end
  end
  suspect(nil, nil)
  commit('HDEL', 'jobs', records)
  commit('HDEL', 'details', records)
  commit('ZREM', 'history', history)
  -- A routine that seldom runs keeps the gist of its last run, however busy the others are.
  for routine, job in pairs(latest) do
    local last = gists[routine] or decode(call('HGET', 'forgotten', routine))
    if (not last or last[1] <= job.slot) and call('HEXISTS', 'routines', routine) == 1 then
      gists[routine] = {job.slot, state}
      commit('HSET', 'forgotten', {routine, cjson.encode(gists[routine])})
    end
  end
end
