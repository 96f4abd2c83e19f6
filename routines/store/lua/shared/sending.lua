-- Marks jobs as queued, unless a worker was quicker. `store/jobs.py` declares what `sent` holds.
--@include endings
local function mark_sent(sent)
  for _, group in ipairs(sent.groups) do
    load_jobs(group.ids)
    call('SADD', 'queues', group.queue)
    for _, id in ipairs(group.ids) do
      local job = jobs[id]
      suspect(nil, id)
      if job and job.state == State.UNSENT then
        touch(job)
        job.queue, job.acks_late, job.priority = group.queue, group.acks_late, group.priority
        job.expires = group.expires and now + group.expires
        job.eta, job.broadcast = group.eta and now + group.eta, group.broadcast
        move(job, State.QUEUED, job.eta)
      end
    end
  end
  for _, failure in ipairs(sent.failures) do
    local id, state, reason = unpack(failure)
    local job = job_by(id)
    if job and job.state == State.UNSENT then
      job.error = state == State.FAILED and reason or job.error
      end_job(job, state, state == State.FAILED and 'its message could not be made' or reason)
    end
  end
  suspect(nil, nil)
end
