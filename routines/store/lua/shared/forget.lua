-- Deletes the records of those of `ids` that are in an ended `state`, with all that is kept about them.
--@include checkpoints
local gists = {}

-- A routine that seldom runs keeps the gist of its last run, however busy the others are. If the archive has that
-- run, a third item is the gist of the latest that it lacks, or false.
local function keep_gist(routine, slot, state, is_archived)
  if call('HEXISTS', 'routines', routine) == 0 then return end
  local given, last = {slot, state}, gists[routine] or decode(call('HGET', 'forgotten', routine))
  local lacked = last and (last[3] == nil and last or last[3])
  if not is_archived and (not lacked or lacked[1] <= slot) then lacked = given end
  local latest = last and last[1] > slot and last or given
  gists[routine] = {latest[1], latest[2]}
  if not lacked or lacked[1] < latest[1] then gists[routine][3] = lacked and {lacked[1], lacked[2]} or false end
  commit('HSET', 'forgotten', {routine, cjson.encode(gists[routine])})
end

-- Returns those of the ids that may go, and whether the archive has them all.
local function sift_archived(ids, may_drop)
  local opened, is_marking = unpack(call('HMGET', 'archive', 'opened', 'cursor'))
  if not opened then return ids, false end
  local archived = {}
  for position, mark in ipairs(is_marking and {} or bulk('ZMSCORE', 'unarchived', ids)) do
    if not mark then archived[#archived + 1] = ids[position] end
  end
  if not may_drop or #archived == #ids then return archived, true end
  commit('ZREM', 'unarchived', ids)
  commit('HINCRBY', 'archive', {'dropped', #ids - #archived})
  commit('HSET', 'archive', {'dropped_at', digits(now)})
  return ids, false
end

-- Returns each routine's latest among them.
local function delete_jobs(state, ids)
  load_jobs(ids)
  -- Deleting first lets the rest of the script write, even to a full Redis.
  commit('ZREM', 'jobs:' .. state, ids)
  local records, history, latest = {}, {}, {}
  for _, id in ipairs(ids) do
    local job = jobs[id]
    suspect(nil, id)
    if job and job.state == state then
      if job.kept then drop_kept(id) end
      if job.call == true then commit('HDEL', 'calls', {id}) end
      if job.saved then  -- It was still stopping.
        call('HDEL', 'progress', id)
        drop_results(job)
      end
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
  return latest
end

-- Unless it `may_drop` them, it keeps those that wait for the archive. Returns how many it has deleted.
local function forget_jobs(state, candidates, may_drop)
  local ids, is_archived = sift_archived(candidates, may_drop)
  for routine, job in pairs(delete_jobs(state, ids)) do keep_gist(routine, job.slot, state, is_archived) end
  return #ids
end
