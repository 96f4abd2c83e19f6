-- Follows an ended job with a retry, or with a rerun. Returns the id of the job that now has the work, and
-- that job if it is to be sent. With a refusal, or in a dry run, the id is that of the work's latest job.
--@include retries creation room
local given, job = job_by(input.id), input.job
if not given then return {id = input.id, refusal = 'forgotten'} end

local function latest_for_agent()
  local fan_out = latest_of(job_by(given.parent or given.part_of))
  local child = child_in(runs_of(fan_out), given.agent)
  if not child and fan_out and UNFINISHED[fan_out.state] then return fan_out end  -- A rerun, yet to reach it.
  return latest_of(child or given)
end

local last
if given.parent or given.part_of then last = latest_for_agent() else last = latest_of(given) end
local refusal = why_settled(last)
if last and last ~= given and (refusal == 'under way' or now - last.created < Limit.DOUBLE_CLICK) then
  local is_same_request = (last.trigger == Trigger.RETRY) ~= input.is_rerun and last.state ~= State.CANCELLED
  if is_same_request then return {id = last.id, is_repeat = true} end
end
if input.is_rerun and not last then last, refusal = given, nil end
-- A fan-out's retry may have succeeded and still have left agents out.
if refusal == 'succeeded' and (input.is_rerun or input.is_fan_out) then refusal = nil end
refusal = refusal or job.agent and why_barred(job.agent, input.stored_agents, input.is_gone)

local resumes = not refusal and not input.is_rerun and last.kept and (last.items or not input.starts_over)
if not refusal and (resumes and call('HEXISTS', 'kept', last.id) == 0 or input.is_rerun and last.items) then
  refusal = last.items and 'no items' or 'no checkpoint'
end
job.is_revived = not refusal and is_enqueued(last) and not last.started or nil
job.key = given.key
if job.is_revived then
  job.due = last.slot
  if why_no_room({jobs = 1, agents = job.agent and {[job.agent] = 1} or {}, large_items = 0}) then refusal = 'too many' end
end
if refusal or input.dry_run then return {id = (last or given).id, refusal = refusal, resumes = resumes} end

if resumes then
  if not save_checkpoint(job, call('HGET', 'kept', last.id)) then return {id = last.id, refusal = 'no room'} end
  job.inherited, job.items = true, last.items
  job.results, job.results_size, last.results = last.results, last.results_size, nil
end
if job.call == true then commit('HSET', 'calls', {job.id, call('HGET', 'calls', given.id)}) end
if last.kept then drop_kept(last.id) end
touch(last)
last.retried_as, last.kept = job.id, nil
job[input.is_rerun and 'rerun_of' or 'retry_of'], job.part_of = last.id, last.parent or last.part_of
if input.change then note_change(input.change) end
create_job(job, input.overlap, true)
return {id = job.id, ready = ready_jobs()[1]}
