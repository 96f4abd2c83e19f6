-- A job waits until it is `due`: for the moment that it was enqueued for, its jitter, its spread or its next attempt.
-- It holds nothing.
--@include waiting
local gate = {}

function gate.try(job)
  return job.due and job.due > now and 'time' or nil
end

function gate.release() end

function gate.check() end

return gate
