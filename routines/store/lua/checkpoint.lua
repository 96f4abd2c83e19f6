-- Renews a lease and saves what a next attempt resumes from. Returns false to a superseded attempt.
--@include checkpoints
local job = job_by(input.id)
-- A step that ends after its job was cancelled has still done its work, which a retry must not repeat.
local is_stopping = job and job.stopping == input.token
if not (is_stopping or held_job(input.id, input.token) and job.state == State.RUNNING) then return false end
if not is_stopping then call('ZADD', 'jobs:running', now + settings.lease, job.id) end
if input.progress_made then
  touch(job)
  job.progress = input.progress_made
end
if input.progress then
  touch(job)
  job.steps = input.steps
  if not save_checkpoint(job, input.progress) then
    emit('unsaved', job.routine, 'large checkpoints are at their limit, so a retry would repeat this step', job.id)
    return not is_stopping and 'unsaved'
  end
  if not input.keeps_results then drop_results(job) end
  job.free_attempts, job.inherited, job.remembers = job.attempt > 1 and job.attempt - 1 or nil, nil, input.remembers or nil
end
return not is_stopping
