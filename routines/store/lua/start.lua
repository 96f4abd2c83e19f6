-- Begins an attempt at one job. `ended` is the outcome and the token of the job that its process ran before.
--@include starting finishing
if input.ended then
  local outcome, token = unpack(input.ended)
  load_jobs({outcome.id, input.id})
  finish_job(outcome, token)
end
local started = start_job(input.id, input)
if started and started.job.lane then
  started.is_next_near = (tonumber(call('ZSCORE', 'timers', started.job.routine)) or math.huge) < now + 1000 or nil
end
return started
