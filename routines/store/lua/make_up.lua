-- Records a job for what a slot has missed, which takes the place of the job that it `follows`. Returns false if
-- the slot has had a job since the caller looked, and otherwise its id, and the job if it is to be sent.
--@include creation
local job = input.job
local prefix = 'r:' .. job.routine .. '\t'
local place = call('ZREVRANGEBYLEX', 'history', '(' .. prefix .. digits(job.slot + 1), '[' .. prefix .. digits(job.slot), 'LIMIT', 0, 1)[1]
local newest = place and job_by(string.match(place, '[^\t]*$'))
-- A message that outlived its record has left one under that id.
if (job_by(job.id) or {}).trigger == Trigger.UNKNOWN then job.id = as_job_id(job.id) end
if job_by(job.id) or newest and newest.created > input.seen then return false end

local last = input.follows and job_by(input.follows)
if last then
  touch(last)
  last.retried_as, job.retry_of, job.part_of = job.id, last.id, last.parent or last.part_of
end
create_job(job, input.overlap, true)
return {id = job.id, ready = ready_jobs()[1]}
