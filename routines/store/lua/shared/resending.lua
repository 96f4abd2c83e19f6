-- Returns why a job's message may not be made again, or nothing if it may.
--@include jobs
local function why_not_sent_again(job)
  if not is_plain(job) then return nil end
  return not job.acks_late and 'the task is not acks_late'
    or job.retries and 'only Celery has the retry that the task sent'
    or job.broadcast and 'other workers may have run the broadcast'
end
