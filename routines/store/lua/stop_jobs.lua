-- Ends jobs that are owed to nobody any more. Unlike a cancel, it takes all from one that runs: it can write nothing.
--@include endings erased
local messages = {}
load_jobs(input.ids)
for _, id in ipairs(input.ids) do
  local job = jobs[id]
  if job then
    local may_arrive = job.state == State.UNSENT or job.state == State.QUEUED or job.sent and not job.started
    if may_arrive or is_plain(job) and job.state ~= State.SUCCEEDED then messages[#messages + 1] = id end
    if job.stopping then note_stopped(job) end
    if UNFINISHED[job.state] then end_job(job, State.SKIPPED, input.reason) end
  end
end
note_erased('erased:jobs', messages, settings.keep_jobs_for)
