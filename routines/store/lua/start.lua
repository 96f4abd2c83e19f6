-- Begins an attempt at one job.
--@include starting
return start_job(input.id, input, {time = input.others})
