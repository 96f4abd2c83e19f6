-- Deletes a page of the records of one outcome that are past their age. Returns how many.
--@include forget
local ids = oldest('jobs:' .. input.state, now - settings.keep_jobs_for, input.limit)
return forget_jobs(input.state, ids)
