-- Begins an attempt at one job. `ended` is the outcome and the token of the job that its process ran before.
--@include starting finishing
if input.ended then
  local outcome, token = unpack(input.ended)
  load_jobs({outcome.id, input.id})
  finish_job(outcome, token)
end
return start_job(input.id, input)
