-- Records jobs on demand, all or none. A job whose id is on record is a repeat, unless it replaces one that has not
-- started. `store/enqueued.py` declares the rows and the answer.
--@include admission retries room
caller_sends = input.sends and send_all
local ids, fresh, retried = {}, {}, {}
local needs = {jobs = 0, agents = {}, large_items = 0}
for _, row in ipairs(input.rows) do
  if row.may_exist then ids[#ids + 1] = row.job.id end
end
load_jobs(ids)

local function is_still_to_come(retry)
  return retry and retry.is_revived and not retry.started and retry.state ~= State.LOST
end

for _, row in ipairs(input.rows) do
  local old, agent = jobs[row.job.id], row.job.agent
  local last = latest_of(old)
  local has_started = old and (old.started or old.state == State.LOST or not (last == old or is_still_to_come(last)))
  local is_void = old and old.kind == Kind.FLOW and not entry_for(old)  -- Its flow was deleted, and made anew.
  if old and (has_started or not (row.replace or is_void)) then
    if last and last ~= old then retried[#retried + 1] = {old.id, last.id} end
  else
    fresh[#fresh + 1] = row
    if not (last and UNFINISHED[last.state]) then
      needs.jobs = needs.jobs + 1
      if agent then needs.agents[agent] = (needs.agents[agent] or 0) + 1 end
    end
    if #(row.progress or '') > Limit.SMALL_CHECKPOINT then needs.large_items = needs.large_items + #row.progress end
  end
end
local refusal = not input.has_room and why_no_room(needs)
if refusal then return {refusal = refusal} end

-- A message that was made for the old job has its `revision`, by which a worker knows not to run it.
local function make_way(old, job)
  local last = latest_of(old)
  if last ~= old then
    if UNFINISHED[last.state] then end_job(last, State.CANCELLED, 'replaced') end
    if last.kept then drop_kept(last.id) end
    touch(last)
    last.retried_as, last.kept = job.id, nil  -- So that the work has one latest job.
  end
  release_all(old)
  stop_waiting(old)
  count_enqueued(old, UNFINISHED[old.state] and -1 or 0)
  if old.kept then drop_kept(old.id) end
  commit('ZREM', index_of(old), {old.id})
  commit('ZREM', 'unarchived', {old.id})
  commit('ZREM', 'history', {history_of(old)})
  for _, hash in ipairs({'progress', 'calls', 'details'}) do commit('HDEL', hash, {old.id}) end
  job.revision = is_plain(job) and (old.revision or 0) + 1 or nil
end

local calls, checkpoints, large = {}, {}, {}
for _, row in ipairs(fresh) do
  local job = row.job
  if jobs[job.id] then make_way(jobs[job.id], job) end
  job.trigger, job.slot = Trigger.ENQUEUE, job.slot or now + (row.delay or 0)
  job.due, job.is_later = job.slot, job.kind == Kind.CALL and job.slot > now or nil
  if row.call then add_pair(calls, job.id, row.call) end
  if row.progress then
    job.saved, job.inherited = true, true
    add_pair(checkpoints, job.id, row.progress)
    if #row.progress > Limit.SMALL_CHECKPOINT then large[#large + 1] = job.id end
  end
  admit(new_job(job))
end
commit('HSET', 'calls', calls)
commit('HSET', 'progress', checkpoints)
commit('SADD', 'large_progress', large)
return {ready = ready_jobs(), retried = retried}
