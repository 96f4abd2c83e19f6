-- Records a manual run, unless the request is a repeat. Returns the job's id, and the job if it is to be sent.
--@include creation
local job = input.job
if job_by(job.id) then return {id = job.id} end
if input.debounce > 0 then
  local prefix = 'r:' .. job.routine
  local from, to = '[' .. prefix .. '\t' .. digits(now - input.debounce + 1), '(' .. prefix .. '\n'
  for _, place in ipairs(call('ZREVRANGEBYLEX', 'history', to, from, 'LIMIT', 0, 200)) do
    local other = job_by(string.match(place, '[^\t]*$'))
    local is_same = other and other.trigger == Trigger.MANUAL and other.agent == job.agent and other.items == job.items
    if is_same and other.state ~= State.CANCELLED and not other.rerun_of then return {id = other.id} end
  end
end
if input.progress then
  if not save_checkpoint(job, input.progress) then return {id = job.id, refusal = 'no room'} end
  job.inherited = true
end
note_change(input.change)
create_job(job, input.overlap)
return {id = job.id, ready = ready_jobs()[1]}
