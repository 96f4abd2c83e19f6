-- Takes back jobs whose message a worker received and will not run. With `unknown`, the worker lacks the
-- task: the job waits for one that has it, and is rejected if none turns up.
--@include endings
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job and (job.state == State.QUEUED or job.state == State.UNSENT) then
    local waited = now - (job.unknown_since or now)
    if not input.unknown then
      resend(job)
    elseif waited >= settings.target_wait then
      end_job(job, State.REJECTED, input.unknown)
    else
      -- The wait doubles, as Celery logs an error for each message, and Sentry makes that an event.
      local delay = math.min(waited, settings.target_wait - waited)
      put_off(job, now + math.max(delay, math.floor(settings.lease / 2)))
      job.reason, job.unknown_since = input.unknown, job.unknown_since or now
    end
  end
end
